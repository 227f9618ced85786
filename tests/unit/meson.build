# Each name is a test_NAME.c in this folder.
unit_tests = [
    'address',
    'base64',
    'bridge',
    'capture',
    'certificates',
    'cgroup_home',
    'cgroup_unit',
    'channel',
    'charter',
    'cluster',
    'deadlines',
    'decide',
    'devtools',
    'dns',
    'endpoint',
    'envd',
    'executable',
    'files',
    'filter',
    'flat_filter',
    'frames',
    'front',
    'gitconfig',
    'hello',
    'http',
    'image_cage',
    'image_layers',
    'image_text',
    'inventory',
    'json_tree',
    'json',
    'landlock',
    'lanes',
    'layers',
    'lease',
    'lines',
    'link',
    'manifest',
    'mounts',
    'narrow',
    'names',
    'package_files',
    'package_rules',
    'parcel',
    'path',
    'policy_databases',
    'policy_document',
    'policy_load',
    'policy_options',
    'policy_paths',
    'policy_show',
    'procstat',
    'profile',
    'proxy',
    'quantity',
    'reply',
    'risk',
    'rpc',
    'rule',
    's3',
    'sampling',
    'scrub',
    'seclusion',
    'secret_source',
    'service',
    'settings',
    'shown',
    'sigv4',
    'sniff',
    'starts',
    'substitute',
    'text',
    'transfer',
    'tree',
    'url_path',
    'workers',
]

# For the fuzz targets too. tests/fuzz/bridge_rig.h has these, so that no address is ever dialled.
mocks = {'bridge': ['-Wl,--wrap=connect,--wrap=accept4,--wrap=socket_serve']}
mocks += {'workers': ['-Wl,--wrap=spawn_program']}
mocks += {'starts': ['-Wl,--wrap=command_send']}

# The program builds without cmocka, but then the tests must not seem to pass.
cmocka = dependency('cmocka', required: false)
if not cmocka.found()
    test('cmocka is missing: install it and reconfigure', find_program('false'), suite: 'unit')
    subdir_done()
endif

unit_programs = []
foreach name : unit_tests + (has_databases ? ['sql', 'sql_conversation'] : [])
    parts = name.startswith('image_') ? importer : [gateway, cli, devtools, envd, scout]
    parts = name == 'workers' ? server : parts
    parts = name == 'front' ? front : parts
    program = executable(
        'test_' + name,
        'test_' + name + '.c',
        name == 'json_tree' ? files('../../src/library/json_tree.c') : [],
        dependencies: [cmocka, name.startswith('sql') ? database : parts],
        link_args: mocks.get(name, []),
        build_by_default: false,
    )
    test(name, program, suite: 'unit', timeout: 120)
    unit_programs += program
endforeach
alias_target('unit-tests', unit_programs)
