/* The machine's other processes, read only as far as some wait needs them. */
#pragma once

#include "diagnose/waiter.h"
#include "target/proc.h"

struct neighbour {
    pid_t pid;
    struct proc_stat stat;
};

struct census {
    struct report *report;
    int proc;                 /* /proc */
    int64_t deadline;         /* for searching */
    struct hash_map reported; /* the report's process IDs */
    struct hash_map holders;  /* process or thread -> struct holder */
    struct tids pids;
    VECTOR(struct neighbour) neighbours;
    bool cut_short; /* `neighbours` lacks some */
};

void census_init(struct census *census, struct report *report, int64_t deadline);
void census_free(struct census *census);

/* Every process's ID. */
const struct tids *census_pids(struct census *census);
/* Fills `neighbours`, once. */
void census_read_all(struct census *census);

static inline bool census_is_reported(const struct census *census, pid_t pid)
{
    return hash_map_find(&census->reported, (uint64_t)pid);
}

/* A thread as a holder, with its process's name; or the whole process, if tid is 0. */
struct holder census_holder(struct census *census, pid_t pid, pid_t tid);
/* Replaces the wait's holders with these whole processes, which it sorts. */
void census_set_holders(struct census *census, struct waiter *waiter, struct tids *pids,
                        bool are_all);
