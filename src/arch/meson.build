sources += files(
  'aarch64.c',
  'aarch64_decode.c',
  'arch.c',
  'i386.c',
  'instruction.c',
  'syscalls.c',
  'x86_64.c',
  'x86_64_decode.c',
  'x86_64_patterns.c',
)
