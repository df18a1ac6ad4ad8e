/* One process while its waits are described, with what has been looked up about it so far. */
#pragma once

#include "diagnose/waiter.h"
#include "modules/module_set.h"

/* What has been learnt about the C library's locks. */
struct lock_cache {
    struct hash_map calls;    /* stack index -> enum lock_call */
    struct hash_map users;    /* stack -> struct futex_user, or 0 */
    struct hash_map suspects; /* futex address -> who may hold it */
    struct hash_map reused;   /* lock address -> whether its owner's ID has been given again */
    struct hash_map arenas;   /* futex address -> struct malloc_arena, or 0 */
    struct hash_map streams;  /* lock address -> name */
    bool streams_listed;
    VECTOR(uint64_t) inheriting_mutexes;
    bool mutexes_searched;
};

struct signal_facts {
    bool are_known;
    bool any_caught; /* apart from faults */
    bool catches_children;
    bool bring_work; /* a handler may do more than end the program or reap, or there is a timer */
};

struct activity_facts {
    bool are_known;
    bool has_lost_threads;
    int64_t least_asleep; /* of any thread */
};

struct scene {
    struct arena *arena; /* the report's */
    struct report_process *process;
    struct target *target;
    struct snapshot *snapshot;
    const struct module_set *modules;
    const struct tasks *tasks;
    struct unwinder *unwinder;
    int64_t deadline;
    int64_t patience; /* the time left for awaiting threads that the stop has woken */

    struct hash_map threads; /* inner thread ID -> struct thread */
    struct hash_map names;   /* address -> name, or 0 */
    struct lock_cache locks;
    struct signal_facts signals;
    struct activity_facts activity;
    struct text mount_table;
    struct hash_map event_sets; /* an epoll's fd -> a waiter that has what all its waiters share */
    struct descriptor_table *descriptors; /* made on first use */
};

/* The thread that the process itself knows by this ID, or NULL. */
const struct thread *scene_thread(struct scene *scene, pid_t inner_tid);
/* The stack of the thread with this index, or NULL. */
const struct report_stack *scene_stack(const struct scene *scene, size_t thread);
/* Reads from the snapshot if it has the bytes, and otherwise from the live process. */
bool scene_read(struct scene *scene, uint64_t address, void *buffer, size_t size);
/*
 * What is read from the live process belongs to a wait only if the wait outlasts the reading: a
 * thread that has gone on may have closed its descriptor, and the number names another file.
 */
bool scene_still_waits(struct scene *scene, const struct waiter *waiter);
/* "name" or "name+0x28" if a symbol covers the address, or else NULL. */
const char *scene_name_at(struct scene *scene, uint64_t address);
void scene_free(struct scene *scene);

/* Makes `thread` the wait's one holder. */
void scene_set_holder(struct scene *scene, struct waiter *waiter, const struct thread *thread);
/* Makes a thread that no longer exists the holder. inner_tid may be 0. */
void scene_set_exited_holder(struct scene *scene, struct waiter *waiter, pid_t inner_tid);
void scene_set_needs(struct scene *scene, struct waiter *waiter, const struct need *needs,
                     size_t count);
