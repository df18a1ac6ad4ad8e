unit_dir = 'lib/systemd/system'
configure_file(
  input: 'stackdump@.service.in',
  output: 'stackdump@.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir,
)
install_data('stackdump@.timer', install_dir: unit_dir)
