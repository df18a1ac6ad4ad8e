/*
 * What a runtime sees of a hang that has no lock's owner to blame. These are facts of one instant.
 * The diagnosis decides which of them are findings. All of it is in the report's arena.
 */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "base/vector.h"

#include <sys/types.h>

struct task_id {
    pid_t tid;         /* or 0 */
    const char *fiber; /* its id, or NULL */
};

struct task_ids {
    VECTOR(struct task_id) list;
};

enum pool_unit {
    POOL_OF_WORKERS,
    POOL_OF_CONNECTIONS,
    POOL_OF_OTHERS, /* in a report that a later release has stored */
};

struct pool {
    const char *name; /* or NULL */
    enum pool_unit unit;
    uint64_t size;
    bool has_queued;
    uint64_t queued; /* jobs, or tasks that want a connection */
    uint64_t leaked; /* connections that are taken, and that no task is seen to have */
    bool is_starved; /* the workers wait for work that is queued behind them */
};

enum observation_kind {
    POOL_IS_FULL,      /* `tasks` have its workers or connections, and `waiters` want one */
    WAIT_IS_ABANDONED, /* that of `tasks` */
    EXIT_IS_AWAITED,   /* the program has finished, but for `tasks` */
    RUNTIME_COLLECTS,  /* `waiters` cannot run meanwhile */
    RUNTIME_SUSPENDS,  /* it has stopped `waiters`, and waits for `tasks` to stop */
};

struct observation {
    enum observation_kind kind;
    struct task_ids tasks, waiters;
    bool is_proven; /* nothing can end it */
    /*
     * Someone should have ended it: a wait for a result or a lock, or an exit that was ordered. A
     * wait for a mere event may be how a program chooses to rest for good.
     */
    bool is_owed;
    bool rests_on_standstill; /* its proof is that all threads sleep */
    const char *evidence;     /* a static sentence, or NULL */
    struct pool pool;
};

/* A runtime's heap. 0 is unknown. */
struct heap_use {
    uint64_t used, limit; /* bytes */
    uint64_t collections;
    int64_t collection_time; /* both since the process began */
    bool has_share;
    unsigned share; /* of the time that went into collecting while it was watched, in percent */
};

struct observations {
    VECTOR(struct observation) list;
    struct heap_use heap;
};

void task_ids_add(struct arena *arena, struct task_ids *ids, struct task_id task);
/* The result is valid until the next call. */
struct observation *observe(struct arena *arena, struct observations *all, struct observation seen);
/* Adds the task to the last observation if that says the same as `seen`, and else to a new one. */
void observe_task(struct arena *arena, struct observations *all, struct observation seen,
                  struct task_id task);

/* Who has which of a pool's connections. All zeros is empty. */
struct leases {
    struct hash_map connections;
    VECTOR(struct task_id) borrowers;
};

/* Ignores a borrower that is all zeros, and a connection that has one already. */
void leases_add(struct leases *leases, uint64_t connection, struct task_id borrower);
/*
 * Completes an observation that has its waiters, and empties the leases. `is_whole`: all tasks were
 * searched, so that any other connection is leaked.
 */
void leases_settle(struct arena *arena, struct leases *leases, bool is_whole,
                   struct observation *seen);

/* The words of the JSON report, indexed by the enum. The list ends with NULL. */
extern const char *const pool_unit_names[];
