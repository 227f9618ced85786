view = declare_dependency(
    dependencies: [jail, workspace],
    link_with: static_library(
        'view',
        'environment.c',
        'glob.c',
        'grants.c',
        'guard.c',
        'hide.c',
        'own.c',
        'read_only.c',
        'resolve.c',
        'settle.c',
        'system.c',
        'toolchains.c',
        'view.c',
        dependencies: [jail, workspace],
    ),
)
