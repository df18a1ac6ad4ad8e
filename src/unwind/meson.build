sources += files(
  'calls.c',
  'edges.c',
  'expression.c',
  'infer.c',
  'libunwind.c',
  'link_register.c',
  'outside_body.c',
  'scan.c',
  'shape.c',
  'shape_from_entry.c',
  'shape_from_return.c',
  'sites.c',
  'stack_table.c',
  'step.c',
  'unwinder.c',
)

unit_tests += 'unwind'

# Only its headers: it is loaded when --unwinder libunwind asks for it.
libraries += dependency('libunwind-generic').partial_dependency(compile_args: true, includes: true)
