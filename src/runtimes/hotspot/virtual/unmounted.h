/* The virtual threads that are on no thread. They are read while the process runs, in batches. */
#pragma once

#include "runtimes/hotspot/waits.h"

struct java_unmounted {
    VECTOR(struct java_virtual_thread) list;
    struct hash_map stacks; /* each distinct one once */
    struct arena arena;
};

struct java_virtual_thread {
    uint64_t id;
    const char *name;
    enum fiber_state state; /* unknown if it never rested */
    bool is_timed;
    const struct java_stack *stack;
    struct java_blocker blocker;
};

/* Also tells `owners` what they have locked, so call it before any wait is described. */
void java_read_unmounted(struct java_owners *owners, struct java_unmounted *unmounted);
void java_add_unmounted(struct java_owners *owners, const struct java_unmounted *unmounted);
void java_unmounted_free(struct java_unmounted *unmounted);
