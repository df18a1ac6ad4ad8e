/*
 * A switch routine is a straight line of moves. Running it on symbols instead of numbers shows
 * where each register goes. Each architecture feeds its instructions to this.
 */
#pragma once

#include "runtimes/stack_search/machine/machine.h"

/* What a register held on entry, plus an offset; or one of these. */
enum { ORIGIN_RETURN_ADDRESS = MAX_REGISTERS, ORIGIN_UNKNOWN };

struct symbolic {
    unsigned origin;
    int64_t offset;
};

#define UNKNOWN_VALUE ((struct symbolic){ORIGIN_UNKNOWN, 0})

struct symbolic_run {
    const struct arch *arch;
    struct symbolic in[MAX_REGISTERS];
    struct symbolic stored_at[ORIGIN_UNKNOWN]; /* by origin */
    int64_t handle_from_entry_sp;
    bool switched; /* from then on, sp counts as if the new stack were the old one */
};

static inline struct symbolic symbolic_plus(struct symbolic value, int64_t offset)
{
    return (struct symbolic){value.origin, value.offset + offset};
}

void symbolic_start(struct symbolic_run *run, const struct arch *arch);
void symbolic_store(struct symbolic_run *run, struct symbolic address, struct symbolic value);
/* False if sp changes in a way that no switch routine changes it. */
bool symbolic_assign(struct symbolic_run *run, unsigned number, struct symbolic value);
/* Adds the step before the instruction at that offset. False if the routine is too long. */
bool symbolic_note_step(const struct symbolic_run *run, size_t offset,
                        struct switch_routine *routine);
/* At the routine's end. False unless it has saved all that a call preserves, and switched. */
bool symbolic_describe(const struct symbolic_run *run, struct context_layout *layout);
/* Whether it has stored the old sp, rather than handed it to the other side. */
bool symbolic_stores_sp(const struct symbolic_run *run);
