/* Waits on a future, a queue or an event to which only sleepers refer. */
#pragma once

#include "runtimes/python/world.h"

void py_observe_unreferenced(struct py_world *world);
/* Whether someone should end the thread's wait: see struct observation. */
bool py_wait_is_owed(struct py_world *world, const struct py_thread *thread);
