# Optional, so that building needs only the build dependencies.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  unit_programs = []
  foreach name : unit_tests
    unit_programs += executable(
      'test_' + name,
      'test_@0@.c'.format(name),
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
