cli = declare_dependency(
    dependencies: [advice, doctor, mcp, verify],
    link_with: static_library(
        'cli',
        'apply.c',
        'commands.c',
        'cp.c',
        'diff.c',
        'doctor.c',
        'help.c',
        'kept.c',
        'learn.c',
        'log.c',
        'mcp.c',
        'notebook.c',
        'options.c',
        'pager.c',
        'policy.c',
        'policy_file.c',
        'report.c',
        'run.c',
        'sandboxes.c',
        'say.c',
        'sets.c',
        'snapshots.c',
        'usage.c',
        'verify.c',
        'why.c',
        'words.c',
        dependencies: [advice, doctor, mcp, verify],
    ),
)
cli_main = files('main.c')

cli_description = custom_target(
    output: 'description.json',
    command: executable('describe', 'describe.c', dependencies: cli),
    capture: true,
)
