/* A frame's layout as read from its machine code. The CFA is the caller's stack pointer. */
#pragma once

#include "arch/arch.h"
#include "modules/code_source.h"

struct frame_shape {
    unsigned base; /* the CFA is this register, sp or fp, plus cfa_offset */
    int32_t cfa_offset;
    bool at_least;       /* the base is sp, and alloca or alignment may have moved it further */
    int32_t cfa_from_fp; /* 0 if the frame pointer is not known to be set up */
    uint32_t saved;      /* bit n: the caller's register n is at CFA + saved_at[n] */
    uint32_t lost;       /* bit n: it was overwritten, and where it was saved is not known */
    int32_t saved_at[MAX_REGISTERS];
};

/* The frame at pc, by following every path from the function's start, which is code.start. */
bool shape_from_entry(const struct arch *arch, struct span code, uint64_t pc, bool exact_pc,
                      struct frame_shape *shape);
/* The frame at pc, by following paths from there to a return. Needs no function bounds. */
bool shape_from_return(const struct arch *arch, struct span code, uint64_t pc, bool exact_pc,
                       struct frame_shape *shape);
/* The rule for such a frame, whose `saved` is the given array. False if the shape gives none. */
bool shape_rule(const struct arch *arch, const struct frame_shape *shape,
                struct saved_register saved[MAX_REGISTERS], struct unwind_rule *rule);
