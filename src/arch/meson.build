sources += files(
  'aarch64.c',
  'arch.c',
  'i386.c',
  'syscalls.c',
  'x86_64.c',
  'x86_64_decode.c',
  'x86_64_patterns.c',
)
