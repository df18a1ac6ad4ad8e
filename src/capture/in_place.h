/* Reading a sleeping thread without stopping it. */
#pragma once

#include "capture/stack_copy.h"
#include "capture/tracee.h"

/*
 * Takes sp, pc and the call's arguments from /proc and copies the stack, all from one sleep. False
 * if the thread runs, keeps waking, or has ended; an earlier reading is then left as it was.
 */
bool read_in_place(struct tracee *tracee, struct stack_copier *stacks);
/* Whether it has not run since. */
bool is_still_in_place(struct tracee *tracee, const struct target *target);
