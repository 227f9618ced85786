base = declare_dependency(
    include_directories: source_root,
    dependencies: jansson,
    link_with: static_library(
        'base',
        'buffer.c',
        'channel.c',
        'error.c',
        'io.c',
        'json.c',
        'lease.c',
        'list.c',
        'path.c',
        'text.c',
        'tree.c',
        include_directories: source_root,
        dependencies: jansson,
    ),
)
