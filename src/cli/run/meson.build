cli_sources += files(
  'command_run.c',
  'descendants.c',
  'relay.c',
  'signals.c',
  'supervisor.c',
  'terminal.c',
)
