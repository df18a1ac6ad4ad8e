public_directory = '../../../include'
includes += include_directories(public_directory)
install_headers(
  public_directory / 'stackdump/plugin.h',
  public_directory / 'stackdump/registry.h',
  subdir: 'stackdump',
)
