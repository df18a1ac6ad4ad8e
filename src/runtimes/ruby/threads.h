/* Ruby's threads, with all that must be read of them while the world is stopped. */
#pragma once

#include "runtimes/ruby/calls.h"

/* What the innermost call into a lock or a thread was made on. */
struct ruby_awaited {
    enum { AWAITS_NOTHING, AWAITS_MUTEX, AWAITS_MONITOR, AWAITS_THREAD } kind;
    uint64_t object;
    uint64_t owner_word; /* its address */
    uint64_t fiber;      /* that owns the lock, or 0 */
    uint64_t thread;     /* that the fiber belongs to, or that is joined */
};

struct ruby_thread {
    struct thread_record record; /* a thread of the M:N scheduler that waits is a fiber to us */
    uint64_t fiber;              /* the current one */
    uint64_t name;

    uint64_t gvl_word; /* its address */
    uint64_t gvl_owner;
    bool wants_gvl;
    bool is_locking;
    bool sleeps_for_ever;
    struct ruby_awaited awaited;
    struct script_stack stack;
};

/* The start of the runtime's state. */
struct ruby_vm {
    struct ruby_build build;
    uint64_t address;
    struct hash_map queued; /* the threads that wanted the GVL, as last listed */
};

/* For a call of a method that is written in C. */
struct ruby_awaited ruby_awaited_by(const struct remote *remote, const struct script_call *call);
extern const struct thread_reader ruby_thread_reader;
/* What a Mutex records of the fiber that has this execution context. Above, `fiber` is that. */
uint64_t ruby_owner_name(const struct remote *remote, uint64_t context);
