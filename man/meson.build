scdoc = find_program('scdoc', required: false)
if not scdoc.found()
    warning('scdoc is missing, so there will be no manuals')
    subdir_done()
endif

foreach page : ['holdfast.1', 'holdfast-policy.5']
    filled = custom_target(
        input: page + '.scd',
        output: page + '.filled',
        command: fill,
        depend_files: fill_modules,
        capture: true,
    )
    custom_target(
        input: filled,
        output: page,
        command: scdoc,
        feed: true,
        capture: true,
        install: true,
        install_dir: get_option('mandir') / 'man' + page.split('.')[1],
    )
endforeach
