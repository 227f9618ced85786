base = declare_dependency(
    include_directories: source_root,
    link_with: static_library(
        'base',
        'buffer.c',
        'error.c',
        'io.c',
        'list.c',
        'path.c',
        'text.c',
        include_directories: source_root,
    ),
)
