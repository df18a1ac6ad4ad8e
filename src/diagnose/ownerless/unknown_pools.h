/* A pool that no runtime describes, from nothing but its workers' stacks. */
#pragma once

#include "diagnose/ownerless/inquiry.h"

/* Its workers may be threads of one process, or processes with one parent. */
void find_unknown_pools(struct inquiry *inquiry);
