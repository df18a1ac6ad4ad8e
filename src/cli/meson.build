cli_sources += files(
  'backstop.c',
  'command_dump.c',
  'dump_settings.c',
  'footprint.c',
  'help.c',
  'lasting.c',
  'main.c',
  'messages.c',
  'option_values.c',
  'options.c',
  'output.c',
  'sampler.c',
  'startup.c',
  'view.c',
  'view_options.c',
  'view_status.c',
)

subdir('run')
subdir('show')
subdir('watch')
subdir('compat')
