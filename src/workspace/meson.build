workspace = declare_dependency(
    dependencies: [host, policy, jansson],
    link_with: static_library(
        'workspace',
        'catalog.c',
        'changes.c',
        'copy.c',
        'disk_usage.c',
        'foreign.c',
        'inventory.c',
        'layers.c',
        'listing_cache.c',
        'manifest.c',
        'runs_later.c',
        'state.c',
        'store.c',
        dependencies: [host, policy, jansson],
    ),
)
