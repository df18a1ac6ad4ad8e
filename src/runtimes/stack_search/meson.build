sources += files(
  'code_index.c',
  'detect.c',
  'known/boost.c',
  'known/library.c',
  'known/php.c',
  'known/qemu.c',
  'known/ruby.c',
  'known/state_threads.c',
  'known/tarantool.c',
  'machine/aarch64.c',
  'machine/aarch64_switch.c',
  'machine/machine.c',
  'machine/symbolic.c',
  'machine/x86_64.c',
  'machine/x86_64_switch.c',
  'scan/activity.c',
  'scan/chase.c',
  'scan/copy_plan.c',
  'scan/free_chunks.c',
  'scan/search.c',
  'scan/word_filter.c',
  'select/choose.c',
  'select/gather.c',
  'select/list.c',
  'select/missed.c',
  'select/walk.c',
  'stack_search.c',
  'switch_source.c',
  'unsearched.c',
)
if host_machine.cpu_family() == 'x86_64'
  sources += files('scan/word_filter_avx2.c')
else
  sources += files('scan/word_filter_generic.c')
endif
runtimes += ['stack_search', 'unsearched']
unit_tests += 'fiber_search'
