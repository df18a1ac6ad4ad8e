/* The step loop. One unwinder serves one dump, and caches a rule for each pc that it meets. */
#pragma once

#include "unwind/code.h"

struct unwinder *unwinder_new(const struct unwind_world *world);
void unwinder_free(struct unwinder *unwinder);

/* Replaces trace. It always has the first frame. */
void unwind(struct unwinder *unwinder, const struct unwind_request *request, struct trace *trace);
/* The same for a thread of a snapshot. It has no frames if the thread has no registers. */
void unwind_thread(struct unwinder *unwinder, struct snapshot *snapshot,
                   const struct thread *thread, struct trace *trace);

/* From now on it keeps the registers of each stack's newer frames, so that variables can be read.
 */
void unwinder_keep_registers(struct unwinder *unwinder);
/* Of a frame that has them. The pointer lasts until the next walk. */
const struct registers *unwinder_registers(const struct unwinder *unwinder,
                                           const struct trace_frame *frame);
