/* Reads tasks or greenlets while the process runs. */
#pragma once

#include "runtimes/python/world.h"

struct py_fiber {
    uint64_t address;
    enum fiber_state state; /* FIBER_DONE also for what is no fiber */
    const char *name;
    struct script_stack stack;
    struct py_items managers;
    uint64_t awaited;   /* a task's future */
    bool awaits_task;   /* a task that is listed at that address may have ended since */
    uint64_t stack_top; /* a greenlet's */
    uint64_t fingerprint;
    bool is_settled;
};

/* Fills what is not its address, in a fiber whose vectors are empty. Strings are the heap's. */
typedef void py_fiber_reader(void *argument, struct py_heap *heap, struct py_fiber *fiber);

struct py_fibers {
    VECTOR(struct py_fiber) list; /* by address */
    struct py_heap heap;
};

/* `addresses` may have repeats, and gets sorted. */
void py_fibers_read(struct py_world *world, struct py_items *addresses, py_fiber_reader *read,
                    void *argument, struct py_fibers *fibers);
/* NULL unless it is there and has not ended. */
struct py_fiber *py_fibers_find(const struct py_fibers *fibers, uint64_t address);
/*
 * Adds it with its frames. `found` has the runtime's label and any wait, and `thread` runs it or is
 * NULL. False when the walk must end.
 */
bool py_fiber_add(struct py_world *world, const struct py_fiber *fiber,
                  const struct py_thread *thread, struct found_task *found);
void py_fibers_free(struct py_fibers *fibers);
