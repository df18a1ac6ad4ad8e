sources += files(
  'async.c',
  'code_map.c',
  'contracts.c',
  'dotnet.c',
  'il_offsets.c',
  'live_objects.c',
  'machine/x86_64.c',
  'metadata.c',
  'method_names.c',
  'observe.c',
  'pdb.c',
  'pe_image.c',
  'pools.c',
  'threads.c',
  'waits.c',
)
runtimes += 'dotnet'
unit_tests += 'dotnet_unwind'
