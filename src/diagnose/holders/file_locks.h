/* Who holds the file locks that stand in a waiter's way. */
#pragma once

#include "diagnose/holders/process_table.h"

/* Whether the descriptor `fd` of process `pid`, open on the same file, has such a lock. */
bool descriptor_blocks(int proc, pid_t pid, int fd, pid_t waiting_pid, const struct need *need);

/*
 * Adds the owners that /proc/locks names, for when their descriptors cannot be read. That file
 * holds up all file locking while it is read, and names a flock's creator, who may have left it.
 */
void add_listed_lock_owners(struct process_table *processes, pid_t waiting_pid,
                            const struct need *need, struct tids *owners);
