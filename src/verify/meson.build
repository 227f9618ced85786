verify = declare_dependency(
    dependencies: advice,
    link_with: static_library(
        'verify',
        'canaries.c',
        'checklist.c',
        'credentials.c',
        'files.c',
        'isolation.c',
        'life.c',
        'network.c',
        'resources.c',
        'trial.c',
        'verify.c',
        dependencies: advice,
    ),
)
