cli_sources = files('help.c', 'main.c', 'options.c', 'policy.c', 'policy_file.c', 'run.c', 'say.c')
