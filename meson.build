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

static = get_option('self_contained')
if static
  add_project_arguments('-DSTACKDUMP_SELF_CONTAINED', language: 'c')
  add_project_link_arguments('-static', language: 'c')
endif

libraries = [dependency('libdw', version: '>= 0.186', static: static), dependency('threads')]
foreach name : ['libelf', 'libdeflate', 'libzstd', 'liblzma', 'json-c', 'capstone', 'libseccomp']
  libraries += dependency(name, static: static)
endforeach
libraries += cc.find_library('iberty')
# Except in the self-contained build it is loaded at run time.
archive = dependency('libarchive', static: static)
libraries += static ? archive : archive.partial_dependency(compile_args: true)
foreach name : ['dl', 'rt', 'm']
  libraries += cc.find_library(name, required: false, static: static)
endforeach

# A prefix such as conda's brings GNU libiconv's header along with libdw's.
if cc.get_define('_LIBICONV_VERSION', prefix: '#include <iconv.h>', dependencies: libraries) != ''
  libraries += cc.find_library('iconv', dirs: libraries[0].get_variable(pkgconfig: 'libdir'))
endif

# Each folder of src/ adds to these.
sources = []
cli_sources = []
runtimes = []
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

executable(
  'resolve-layout',
  'scripts/layouts/resolve.c',
  include_directories: includes,
  link_with: core,
  dependencies: libraries,
  build_by_default: false,
)

foreach page : ['', '-cluster', '-run', '-show', '-watch']
  install_man('man/stackdump@0@.1'.format(page))
endforeach
documents = get_option('datadir') / 'doc/stackdump'
install_data('README.md', 'CHANGELOG.md', install_dir: documents)
install_subdir('docs', install_dir: documents)
subdir('completions')
subdir('systemd')
install_data('cluster/stackdump-cluster', install_dir: get_option('bindir'))
install_data('schema/report.schema.json', install_dir: get_option('datadir') / 'stackdump')
import('pkgconfig').generate(
  name: 'stackdump',
  description: 'Headers through which a runtime shows its fibers to stackdump',
  subdirs: '.',
  install_dir: get_option('datadir') / 'pkgconfig',
)

subdir('tests/unit')
if get_option('fuzzers')
  subdir('tests/fuzz')
endif
