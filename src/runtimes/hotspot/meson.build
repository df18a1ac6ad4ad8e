sources += files(
  'blockers.c',
  'class_init.c',
  'classes.c',
  'code_cache.c',
  'frames.c',
  'hotspot.c',
  'jvm.c',
  'layout.c',
  'library.c',
  'methods.c',
  'objects.c',
  'thread_tasks.c',
  'threads.c',
  'virtual/carriers.c',
  'virtual/chunks.c',
  'virtual/containers.c',
  'virtual/unmounted.c',
  'vm_structs.c',
  'waits.c',
  'zgc.c',
)
runtimes += 'hotspot'
unit_tests += 'zgc'
