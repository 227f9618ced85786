host = declare_dependency(
    dependencies: base,
    link_with: static_library(
        'host',
        'caller.c',
        'git.c',
        'gitconfig.c',
        'mounts.c',
        dependencies: base,
    ),
)
