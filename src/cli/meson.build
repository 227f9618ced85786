cli = declare_dependency(
    dependencies: doctor,
    link_with: static_library(
        'cli',
        'apply.c',
        'commands.c',
        'diff.c',
        'doctor.c',
        'help.c',
        'kept.c',
        'log.c',
        'options.c',
        'pager.c',
        'policy.c',
        'policy_file.c',
        'run.c',
        'say.c',
        'sets.c',
        'usage.c',
        'words.c',
        dependencies: doctor,
    ),
)
cli_main = files('main.c')

cli_description = custom_target(
    output: 'description.json',
    command: executable('describe', 'describe.c', dependencies: cli),
    capture: true,
)
