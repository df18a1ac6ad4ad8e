/* The machine's other processes, read only as far as some wait needs them. */
#pragma once

#include "diagnose/waiter.h"
#include "target/proc.h"

struct neighbour {
    pid_t pid;
    struct proc_stat stat;
};

/* What a walk up the tree of processes needs to know of one. */
struct lineage {
    pid_t parent;
    uint64_t start_ticks;
    uid_t real_uid, effective_uid;
    bool has_descriptors; /* it is no zombie, and no thread of the kernel */
};

struct process_table {
    struct report *report;
    int proc;                 /* /proc */
    int64_t deadline;         /* for searching */
    struct hash_map reported; /* the report's process IDs */
    struct hash_map holders;  /* process or thread -> struct holder */
    struct hash_map lineages; /* process -> struct lineage */
    struct arena arena;
    struct tids pids;
    VECTOR(struct neighbour) neighbours;
    bool cut_short; /* `neighbours` lacks some */
};

void process_table_init(struct process_table *processes, struct report *report, int64_t deadline);
void process_table_free(struct process_table *processes);

/* Every process's ID. */
const struct tids *process_table_pids(struct process_table *processes);
/* NULL if it is gone. Each process is read once. */
const struct lineage *process_table_lineage(struct process_table *processes, pid_t pid);
/* Fills `neighbours`, once. */
void process_table_read_all(struct process_table *processes);

static inline bool process_table_is_reported(const struct process_table *processes, pid_t pid)
{
    return hash_map_find(&processes->reported, (uint64_t)pid);
}

/* A thread as a holder, with its process's name; or the whole process, if tid is 0. */
struct holder process_table_holder(struct process_table *processes, pid_t pid, pid_t tid);
/* Replaces the wait's holders with these whole processes, which it sorts. */
void process_table_set_holders(struct process_table *processes, struct waiter *waiter,
                               struct tids *pids, bool are_all);
