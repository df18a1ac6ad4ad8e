/* asyncio's tasks, as fibers. */
#pragma once

#include "runtimes/python/world.h"

#define PY_ASYNCIO_LABEL "asyncio"

void py_add_asyncio_tasks(struct py_world *world);
