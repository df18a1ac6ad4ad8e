/* Which threads there are. */
#pragma once

#include "capture/tracer.h"

/* Makes room for the tracees, and sets up all that reads memory. */
void roster_init(struct tracer *tracer);
void roster_free(struct tracer *tracer);

/* Adds a tracee for a copy of the thread. NULL if there is no room. */
struct tracee *roster_enrol(struct tracer *tracer, const struct thread *thread);
/* Adds and looks at all threads. */
void roster_add_first_threads(struct tracer *tracer);
/* The same for those that have begun since. False if there are none. */
bool roster_add_new_threads(struct tracer *tracer);
/* Adds threads for as long as they sleep, and returns whether all did. */
bool roster_add_sleepers(struct tracer *tracer);
/* Appends those that have this role. */
void roster_select(struct tracer *tracer, enum tracee_role role, struct tracees *selected);
