/* The target's machine code, as an unwinder reads and caches it (calls.c). */
#pragma once

#include "unwind/request.h"

/* The call that a return address follows, with a PLT stub or GOT slot resolved where it can be. */
struct call_site unwinder_call_before(struct unwinder *unwinder, uint64_t return_address);
/* Code bytes: from the module's file, else from the target. Returns how many it copied. */
size_t unwinder_read_code(struct unwinder *unwinder, uint64_t address, void *buffer, size_t size);
/* Takes the signature off a return address, where they can have one. */
uint64_t return_address_mask(const struct arch *arch, const struct maps *maps);
