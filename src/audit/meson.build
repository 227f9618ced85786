audit = declare_dependency(
    dependencies: [workspace, libmd],
    link_with: static_library(
        'audit',
        'append.c',
        'files.c',
        'link.c',
        'read.c',
        dependencies: [workspace, libmd],
    ),
)
