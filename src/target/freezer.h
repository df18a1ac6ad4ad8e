/* The cgroup freezer, which `docker pause` and `systemctl freeze` use. */
#pragma once

#include "base/macros.h"

#include <sys/types.h>

/*
 * Whether the thread's group is frozen or being frozen. /proc shows such a thread as asleep in the
 * call that it was making, whether or not that call had to wait. task_dir is as in proc.h.
 */
bool is_frozen(int task_dir, pid_t tid);
