/* Greenlets, as fibers. gevent and eventlet are made of them. */
#pragma once

#include "runtimes/python/world.h"

#define PY_GREENLET_LABEL "greenlet"

/* Call it before the threads are added: it cuts a thread's trace where its greenlet starts. */
void py_add_greenlets(struct py_world *world);
