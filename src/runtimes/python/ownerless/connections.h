/* SQLAlchemy's pools of connections. */
#pragma once

#include "runtimes/python/world.h"

/* Observes those for which threads wait while all connections are taken, and by whom. */
void py_observe_connections(struct py_world *world);
