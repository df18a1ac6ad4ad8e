public_directory = '../../../include'
includes += include_directories(public_directory)
install_headers(
  public_directory / 'stackdump/plugin.h',
  public_directory / 'stackdump/registry.h',
  subdir: 'stackdump',
)

sources += files(
  'plugin_file.c',
  'plugin_host.c',
  'plugins.c',
  'published_task.c',
  'registry.c',
  'registry_notes.c',
)
runtimes += ['registry', 'plugin']
