/* One process while its waits are described, with what has been looked up about it so far. */
#pragma once

#include "diagnose/waiter.h"
#include "modules/module_set.h"

#define WORDS_OF_CALL "in {call}[({detail})]"

/* What has been learnt about the C library's locks. */
struct lock_cache {
    struct hash_map frames;   /* stack -> struct lock_frames */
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
    enum signal_reach reach;
    bool catches_children;
};

struct activity_facts {
    bool knows_lost_threads, has_lost_threads;
    bool knows_least_asleep;
    int64_t least_asleep; /* of any thread */
};

struct process_dump {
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
const struct thread *dump_thread(struct process_dump *dump, pid_t inner_tid);
/* The stack of the thread with this index, or NULL. */
const struct report_stack *dump_stack(const struct process_dump *dump, size_t thread);
/* Reads from the snapshot if it has the bytes, and otherwise from the live process. */
bool dump_read(struct process_dump *dump, uint64_t address, void *buffer, size_t size);
/*
 * What is read from the live process belongs to a wait only if the wait outlasts the reading: a
 * thread that has gone on may have closed its descriptor, and the number names another file.
 */
bool waiter_still_waits(struct process_dump *dump, const struct waiter *waiter);
/* "name" or "name+0x28" if a symbol covers the address, or else NULL. */
const char *dump_name_at(struct process_dump *dump, uint64_t address);
void process_dump_free(struct process_dump *dump);

/* Makes `thread` the wait's one holder. */
void waiter_set_holder(struct process_dump *dump, struct waiter *waiter,
                       const struct thread *thread);
/* Makes a thread that no longer exists the holder. inner_tid may be 0. */
void waiter_set_exited_holder(struct process_dump *dump, struct waiter *waiter, pid_t inner_tid);
void waiter_set_needs(struct process_dump *dump, struct waiter *waiter, const struct need *needs,
                      size_t count);
