/* What the code before a return address says: the evidence by which guesses are judged. */
#pragma once

#include "unwind/walk.h"

/* Whether a function could return to pc: after a call, from a signal handler, or out of a fiber. */
bool is_return_address(struct unwinder *unwinder, uint64_t pc);
/* The same for a whole frame, which may also be an interpreter's. */
bool could_be_caller(const struct walk *walk, const struct cursor *caller);

/* The code around pc, as far as its mapping goes. buffer holds before + after bytes. */
struct span code_around(struct unwinder *unwinder, uint64_t pc, size_t before, size_t after,
                        uint8_t *buffer);

/* Where the PLT stub at address leads now, or address itself if it is no stub. */
uint64_t resolve_stub(struct unwinder *unwinder, uint64_t address);
