/* A task as a runtime finds it in its own records. The builder does the rest. */
#pragma once

#include "tasks/saved_stack.h"

/* A thread, by the first of these that is set and that tells. */
struct thread_ref {
    pid_t inner_tid;
    uint64_t pointer;           /* its thread pointer */
    struct address_range stack; /* that it is on */
};

/* Another task of the same runtime by its key, or else a thread. */
struct task_link {
    uint64_t key;
    struct thread_ref thread;
    bool has_ended; /* it has exited, or a fork left it behind: the only holder */
    bool is_read;   /* the runtime's own records name it, so it is no guess */
};

enum found_kind {
    FOUND_FIBER,
    FOUND_THREAD,    /* gives `thread` a name, a wait and script frames */
    FOUND_OWN_STACK, /* no task, but the stack that `thread` switched away from */
};

enum id_style {
    ID_NUMBER,
    ID_ADDRESS,
    ID_PUBLISHED, /* a number that the target chose, and that another fiber may have too */
};

/* Only the strings of `task`, `wait` and `frames` must last: see walk_keep. */
struct found_task {
    enum found_kind kind;
    struct task task; /* without its id, thread, stack and wait */
    uint64_t key;     /* tells it from the runtime's other tasks, and makes its id */
    unsigned copy;    /* counts from 0 where a process has several copies of the runtime */
    enum id_style id_style;

    struct thread_ref thread; /* that it runs on, or is bound to */
    bool is_current;          /* the runtime says that it runs there now */
    /*
     * Optional. Says whether the thread's frames are this task's. If so it may mend them, and
     * change `found`. Without it the stack's extent decides, and then is_current.
     */
    bool (*join)(struct found_task *found, const struct thread *thread, struct trace *trace);
    /* Optional. Completes it, if it counts, just before it is added. */
    void (*describe)(struct found_task *found);
    void *detail; /* for those two */

    struct saved_stack stack;
    uint64_t copy_from; /* the lowest address in use, if that is below stack.sp; or 0 */
    const struct script_frame *frames; /* innermost first */
    size_t frame_count;
    bool frames_missing;

    struct wait wait; /* without holders; there is none if its kind is NULL */
    const struct task_link *holders;
    size_t holder_count;
    bool holds_up_loop;      /* while it is on a thread, that thread's event loop stands still */
    const char *global_lock; /* what the interpreter calls its lock, if this thread holds it */

    /* A hash of whatever else changes when the task runs, such as where its script is. */
    uint64_t fingerprint;
    uint64_t holders_fingerprint; /* of a thread: the owner of its lock, which others can change */
    bool is_checked;              /* the runtime has made sure by itself that it did not move */
};

static inline bool found_task_has_context(const struct found_task *found)
{
    const struct saved_stack *stack = &found->stack;
    return stack->bytes.size ||
           (stack->sp && stack->extent.start <= stack->sp && stack->sp < stack->extent.end);
}
