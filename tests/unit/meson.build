# Optional, so that building needs only the build dependencies.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  unit_programs = []
  # The end-to-end tests run these against their targets.
  names = ['compare_with_libdwfl', 'step_through']
  foreach name : unit_tests
    names += 'test_' + name
  endforeach
  foreach name : names
    unit_programs += executable(
      name,
      name + '.c',
      include_directories: includes,
      link_with: core,
      dependencies: libraries + [cmocka],
      build_by_default: false,
    )
  endforeach
  if unit_programs.length() > 0
    alias_target('unit-tests', unit_programs)
  endif
endif
