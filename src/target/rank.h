/* A process's place in a parallel job. */
#pragma once

#include "target/target.h"

/* From the few variables that launchers set. No other part of the environment is kept. */
void read_rank(struct target *target);
