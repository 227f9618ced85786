project(
    'holdfast',
    'c',
    version: '0.1.0',
    license: 'Apache-2.0',
    meson_version: '>= 0.61',
    default_options: [
        'c_std=c11',
        'buildtype=debugoptimized',
        'warning_level=2',
        'werror=true',
        'b_pie=true',
    ],
)

cc = meson.get_compiler('c')

add_project_arguments(
    '-D_GNU_SOURCE',
    '-DHOLDFAST_VERSION="@0@"'.format(meson.project_version()),
    cc.get_supported_arguments(
        '-Wconversion',
        '-Wformat=2',
        '-Wimplicit-fallthrough',
        '-Wmissing-prototypes',
        '-Wshadow',
        '-Wstrict-prototypes',
        '-Wundef',
        '-Wvla',
        '-Wwrite-strings',
        '-fcf-protection=full',
        '-fstack-clash-protection',
        '-fstack-protector-strong',
    ),
    language: 'c',
)
# The sanitizers do their own checking, and fortified calls would go round it.
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
    add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

jansson = dependency('jansson', version: '>= 2.13')
libyaml = dependency('yaml-0.1')
source_root = include_directories('src')

# Each folder may use only those above it.
subdir('src/base')
subdir('src/policy')
subdir('src/host')
subdir('src/jail')
subdir('src/workspace')
subdir('src/view')
subdir('src/sandbox')
subdir('src/cli')

executable('holdfast', cli_sources, dependencies: sandbox, install: true)

subdir('tests/unit')
if get_option('fuzz')
    subdir('tests/fuzz')
endif
