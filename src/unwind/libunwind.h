/* A second opinion: libunwind walks the same snapshot and modules. It is loaded on request. */
#pragma once

#include "unwind/unwinder.h"

struct libunwind;

/* Borrows the unwinder, for its modules and for where fibers begin. Fails without the library. */
MUST_CHECK struct error *libunwind_new(struct unwinder *unwinder, struct libunwind **libunwind);
/* Accepts NULL. */
void libunwind_free(struct libunwind *libunwind);

/* As unwind_thread, but with no runtime's rules, and no recovery of registers that are unknown. */
void libunwind_thread(struct libunwind *libunwind, struct snapshot *snapshot,
                      const struct thread *thread, struct trace *trace);
