/* Puts an interpreter's frames among the native frames of a stack. */
#pragma once

#include "unwind/stack_table.h"

struct script_frame {
    struct logical_frame frame;
    /*
     * An address in the native frame that runs it, which it is put just before. Counting the
     * interpreter's frames instead would go wrong with inlining and tail calls. With 0 it goes
     * last.
     */
    uint64_t anchor;
    bool is_inferred; /* it is running, and its line may be one that it has just left */
};

/*
 * `frames` are innermost first. One whose anchor is in no frame is left out, unless the native
 * frames end early, and it can follow them.
 */
void splice_frames(struct trace *trace, struct stack_table *table,
                   const struct script_frame *frames, size_t count);
/* The first frame from `at` on whose part of the stack holds address, or else the frame count. */
size_t trace_frame_holding(const struct trace *trace, size_t at, uint64_t address);
