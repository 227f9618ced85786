workspace = declare_dependency(
    dependencies: [host, jansson],
    link_with: static_library(
        'workspace',
        'changes.c',
        'copy.c',
        'disk_usage.c',
        'foreign.c',
        'listing_cache.c',
        'runs_later.c',
        'state.c',
        'store.c',
        dependencies: [host, jansson],
    ),
)
