/* Who descends from a process, going by the parent of every process. */
#pragma once

#include "target/proc.h"

/*
 * Appends the living descendants of the processes in pids that it does not hold yet, parents
 * before their children. Leaves out stackdump itself.
 */
void add_descendants(struct tids *pids);
/* False also if that cannot be told, or not without looking at more processes than that. */
bool is_childless(pid_t pid, size_t most_processes);
