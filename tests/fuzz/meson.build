# Each name is a fuzz_NAME.c, with its first inputs in corpus/NAME. To build and run one:
#
#   CC=clang meson setup build-fuzz -Dfuzz=true -Db_sanitize=address,undefined -Db_lundef=false \
#       -Dc_args=-fsanitize=fuzzer-no-link
#   meson compile -C build-fuzz
#   build-fuzz/tests/fuzz/fuzz_NAME -max_total_time=60 "$(mktemp -d)" tests/fuzz/corpus/NAME
fuzz_targets = [
    'policy_document',
    'policy_flags',
]

foreach name : fuzz_targets
    program = executable(
        'fuzz_' + name,
        'fuzz_' + name + '.c',
        dependencies: [base, policy],
        link_args: '-fsanitize=fuzzer',
    )
    corpus = meson.current_source_dir() / 'corpus' / name
    test('corpus_' + name, program, args: ['-runs=0', corpus], suite: 'fuzz')
endforeach
