/*
 * /proc itself. Its IDs are those of the PID namespace that mounted it, and ptrace's are those of
 * ours. If the two differ, as after `nsenter -m` or `-p` alone, one number names two processes.
 */
#pragma once

#include "base/error.h"

/* NULL if /proc is that of our PID namespace. */
MUST_CHECK struct error *proc_root_check(void);
/* A descriptor of /proc, or -1 if it is not ours. */
int proc_root_open(void);

/* Given a link such as /proc/PID/ns/pid. False if it cannot be told. */
bool is_other_pid_namespace(int directory, const char *link);
/* Whether we are in the machine's first PID namespace, from which no process is hidden. */
bool proc_sees_all_processes(void);
/* Whether it is mounted with hidepid=2, and we are not exempt. */
bool proc_hides_others(void);
