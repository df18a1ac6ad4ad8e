/* A walked stack: program counters, and why there are no more. */
#pragma once

#include "modules/code_source.h"

enum stack_end {
    END_OUTERMOST,
    END_NO_RULE,
    END_UNREADABLE,
    END_LOOP,
    END_FRAME_LIMIT,
    END_NO_REGISTERS,
    END_DEADLINE,
    END_UNCERTAIN,  /* it reaches a base, but through a frame that was guessed */
    END_OUTER_ONLY, /* it reaches a base, but the frames inside its first are not known */
    END_UNKNOWN,    /* a stored report gives a reason that is newer than this program */
};

struct trace_frame {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;        /* 0 if it is not known */
    uint32_t logical;   /* 0, or a frame that a runtime named itself (stack_table.h) */
    uint32_t registers; /* 0, or for unwinder_registers */
    uint8_t via;        /* enum frame_via */
    bool exact_pc;
    bool signal_frame; /* the kernel's trampoline: the frames before it are a signal handler */
    bool by_rule : 1; /* its callee's rule led to it, if only with a register that was worked out */
    bool guessed : 1; /* for want of a register that /proc does not give */
};

/* All zeros is an empty one. It can be reused, and the owner frees `frames`. */
struct trace {
    VECTOR(struct trace_frame) frames; /* innermost first */
    enum stack_end end;
    /* For END_OUTERMOST: the source whose is_entry ended the walk, or NULL. */
    struct code_source *entry_of;
    /* For END_OUTERMOST: that entry's pc, which is no frame, or 0. */
    uint64_t entry_pc;
    /* For END_OUTERMOST: the return address was 0. That is weak evidence of a stack's base. */
    bool zero_return;
    /* It was cut short, or went on by a guess, for want of a register that it started without. */
    bool lacks_registers;
    /* The last sp that was reached. For a complete stack it tells this stack from any other. */
    uint64_t base;
};

/* The address that stands for a frame in lookups: inside the call, not after it. */
static inline uint64_t trace_frame_address(const struct trace_frame *frame)
{
    return frame->pc - !(frame->exact_pc || frame->signal_frame);
}
