mcp = declare_dependency(
    dependencies: named,
    link_with: static_library(
        'mcp',
        'catalogue.c',
        'pipes.c',
        'rpc.c',
        'tool_changes.c',
        'tool_files.c',
        'tool_run.c',
        'tools.c',
        'wording.c',
        dependencies: named,
    ),
)
