scripts = []
foreach language : ['py', 'js', 'bash']
    scripts += files('drivers/check.' + language, 'drivers/driver.' + language)
endforeach
drivers = custom_target(
    input: scripts,
    output: 'drivers.h',
    command: [find_program('python3'), files('embed.py'), '@INPUT@'],
    capture: true,
)

interpreter = declare_dependency(
    dependencies: policy,
    link_with: static_library(
        'interpreter',
        'cell.c',
        'language.c',
        'reply.c',
        drivers,
        dependencies: policy,
    ),
)
