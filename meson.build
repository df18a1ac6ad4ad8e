project(
  'stackdump',
  'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTACKDUMP_VERSION="@0@"'.format(meson.project_version()),
  '-fstack-protector-strong',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-missing-field-initializers',
  language: 'c',
)

libraries = [
  dependency('libdw', version: '>= 0.188'),
  dependency('libelf'),
  dependency('libdeflate'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('zlib'),
  dependency('json-c'),
  dependency('capstone'),
  dependency('libseccomp'),
  dependency('threads'),
  cc.find_library('iberty'),
  cc.find_library('dl', required: false),
  cc.find_library('rt', required: false),
  cc.find_library('m', required: false),
]

# Each folder of src/ adds to these.
sources = []
cli_sources = []
providers = []
unit_tests = []
includes = [include_directories('src')]

subdir('src')

core = static_library('stackdump', sources, include_directories: includes, dependencies: libraries)
stackdump = executable(
  'stackdump',
  cli_sources,
  include_directories: includes,
  link_with: core,
  dependencies: libraries,
  install: true,
)

executable(
  'hung-server',
  'tests/targets/hung_server.c',
  c_args: '-g',
  dependencies: dependency('threads'),
  build_by_default: false,
)

install_man('man/stackdump.1', 'man/stackdump-run.1', 'man/stackdump-watch.1')
subdir('systemd')
install_data('schema/report.schema.json', install_dir: get_option('datadir') / 'stackdump')

subdir('tests/unit')
