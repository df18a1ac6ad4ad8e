/* Who descends from a process, going by the parent of every process. */
#pragma once

#include "target/proc.h"

/*
 * Appends the living descendants of the processes in pids that it does not hold yet, parents
 * before their children. Leaves out stackdump itself.
 */
void add_descendants(struct tids *pids);
