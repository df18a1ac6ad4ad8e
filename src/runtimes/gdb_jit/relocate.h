/* Untrusted ELF objects that a JIT has loaded, and whose section headers say where. */
#pragma once

#include "base/macros.h"

#include <elf.h>

/* Whether this starts a 64-bit little-endian object of `size` bytes with its section headers. */
bool jit_header_valid(const Elf64_Ehdr *header, size_t size);

/*
 * Makes an object read like a linked file at bias 0: symbols get their addresses, and the debug and
 * unwind sections their relocations. A section that cannot be relocated is emptied. False if the
 * bytes are no such object.
 */
bool jit_relocate(uint8_t *image, size_t size);
