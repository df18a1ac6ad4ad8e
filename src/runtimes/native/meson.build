sources += files(
  'aarch64.c',
  'activity.c',
  'chase.c',
  'choose.c',
  'code_index.c',
  'copy_plan.c',
  'detect.c',
  'free_chunks.c',
  'gather.c',
  'known/boost.c',
  'known/php.c',
  'known/qemu.c',
  'known/ruby.c',
  'known/tarantool.c',
  'list.c',
  'machine.c',
  'provider.c',
  'ranges.c',
  'resident.c',
  'runtime.c',
  'search.c',
  'sweep.c',
  'switch_source.c',
  'unsearched.c',
  'walk.c',
  'word_filter.c',
  'x86_64.c',
  'x86_64_switch.c',
)
if host_machine.cpu_family() == 'x86_64'
  sources += files('word_filter_avx2.c')
else
  sources += files('word_filter_generic.c')
endif
providers += ['native', 'unsearched']
unit_tests += 'fiber_search'
