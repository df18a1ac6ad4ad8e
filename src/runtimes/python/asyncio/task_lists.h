/* Where asyncio keeps its tasks. */
#pragma once

#include "runtimes/python/world.h"

/* Appends them, as values. Some may be listed twice, have ended, or be rubbish. */
void py_list_tasks(struct py_world *world, struct py_items *tasks);
