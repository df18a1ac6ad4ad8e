sources += files(
  'arguments.c',
  'call_sites.c',
  'locations.c',
  'shapes.c',
  'types.c',
  'variables.c',
)
