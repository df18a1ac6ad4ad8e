/*
 * Reading a sleeping thread without waking it: sp, pc and the call's arguments from /proc, and then
 * the stack. All of that is from one sleep if the thread has not been given a CPU meanwhile.
 */
#pragma once

#include "capture/tracer.h"

/* Reads the sleepers that have not been read yet. Only recheck_sleepers vouches for the result. */
void read_sleepers(struct tracer *tracer);
/* Marks the sleepers that have stayed as consistent, and the others as running. True if all have.
 */
bool recheck_sleepers(struct tracer *tracer);

/* Reads and checks one thread at once, which makes it a sleeper. False leaves it as it was. */
bool catch_asleep(struct tracer *tracer, struct tracee *tracee);
/* Gives `thread` the call that the last look found, and how long that has lasted. */
void note_sleep(struct tracer *tracer, const struct tracee *tracee, struct thread *thread);
