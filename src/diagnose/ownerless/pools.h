/* A pool that a runtime has found full. */
#pragma once

#include "diagnose/ownerless/inquiry.h"

/* Adds a finding if all who have a part of the pool are blocked. */
void judge_pool(struct inquiry *inquiry, const struct observation *seen);
/* What the names of these threads share, such as "orders" of "orders-1"; or NULL. In the arena. */
const char *name_pool_by_threads(struct report *report, const struct task_ref *tasks, size_t count);
