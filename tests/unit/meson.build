# Each name is a test_NAME.c in this folder.
unit_tests = [
    'policy_document',
    'policy_load',
    'policy_options',
    'policy_paths',
    'policy_show',
    'quantity',
]
unit_tested = [base, policy]

# src/cli is no library, so a test names the files that it needs from there.
unit_sources = {
    'policy_options': files(
        '../../src/cli/help.c',
        '../../src/cli/options.c',
        '../../src/cli/policy_file.c',
    ),
}

cmocka = dependency('cmocka', required: false, disabler: true)

foreach name : unit_tests
    program = executable(
        'test_' + name,
        'test_' + name + '.c',
        unit_sources.get(name, []),
        dependencies: [cmocka, unit_tested],
        build_by_default: false,
    )
    test(name, program, suite: 'unit')
endforeach
