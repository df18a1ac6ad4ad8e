/* What the code before a return address says: the evidence by which guesses are judged. */
#pragma once

#include "unwind/walk.h"

/* Whether a function could return to this frame: after a call, from a handler, out of a fiber. */
bool could_be_caller(const struct walk *walk, const struct cursor *caller);

/* The code around pc, as far as its mapping goes. buffer holds before + after bytes. */
struct span code_around(struct unwinder *unwinder, uint64_t pc, size_t before, size_t after,
                        uint8_t *buffer);

/* Where the PLT stub at address leads now, or address itself if it is no stub. */
uint64_t resolve_stub(struct unwinder *unwinder, uint64_t address);
