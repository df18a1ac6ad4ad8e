/*
 * A thread that sleeps is not stopped, so it may wake while it is read. Its Python calls and its
 * native frames may then be of two moments, and must not be shown as one stack.
 */
#pragma once

#include "runtimes/python/world.h"

/* A thread that ends while the list is read cuts it short. This adds those that were lost. */
void py_mend_thread_list(struct py_world *world);
/*
 * If the two readings cannot be shown to agree, sets has_moved, reads the calls anew, and drops the
 * native frames. `before` is the thread's GIL as it was before any thread was read, or NULL.
 */
void py_settle_thread(struct py_world *world, struct py_thread *thread,
                      const struct py_gil *before);
