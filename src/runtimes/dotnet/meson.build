sources += files(
  'code_map.c',
  'contracts.c',
  'dotnet.c',
  'metadata.c',
  'method_names.c',
  'pe_image.c',
  'unwind_info.c',
)
runtimes += 'dotnet'
unit_tests += 'dotnet_unwind'
