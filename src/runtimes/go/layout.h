/*
 * Where the runtime keeps its goroutines, and how their records are laid out. It all comes from
 * the program: offsets from its reflection data, and addresses from the code that uses them.
 */
#pragma once

#include "runtimes/go/image.h"

#define GO_LARGEST_RECORD 1024

enum go_status {
    GO_IDLE,
    GO_RUNNABLE,
    GO_RUNNING,
    GO_SYSCALL,
    GO_WAITING,
    GO_DEAD = 6,
    GO_COPYING_STACK = 8,
    GO_PREEMPTED,
    GO_LEAKED,
    GO_DEAD_EXTRA,
};

struct go_layout {
    const struct module *module; /* that has the runtime */
    size_t earlier_runtimes;     /* in the process; the caller sets it */
    uint64_t all_goroutines;     /* a slice of pointers */
    uint64_t wait_reasons;       /* an array of strings, or 0 */
    /* Offsets in a goroutine's record (a g), and how much of it is needed. */
    struct {
        uint32_t stack, machine, sp, pc, syscall_sp, syscall_pc, status, id, wait_reason;
        uint32_t locked_machine, created_at, start_pc;
        uint32_t size;
    } g;
    /* The same for a thread's record (an m). */
    struct {
        uint32_t tid, current;
        uint32_t size;
    } m;
};

struct go_slice {
    uint64_t items, count, capacity;
};

struct goroutine {
    uint64_t id;
    enum go_status status;
    uint8_t wait_reason;
    uint64_t stack_low, stack_high;
    uint64_t sp, pc;  /* where it last left its stack. sp is 0 if that is not on the stack. */
    uint64_t machine; /* the m that it runs on, or 0 */
    uint64_t locked_machine; /* the m that it is bound to, or 0 */
    uint64_t created_at, start_pc;
};

/* NULL, or what could not be found. */
const char *go_layout_find(const struct runtime_context *context, const struct go_image *image,
                           struct go_layout *layout);
/* The list of all goroutines. False if it is unreadable or makes no sense. */
bool go_read_list(const struct go_layout *layout, struct memory *memory, struct go_slice *list);
/* From the first layout->g.size bytes of a record. False if the goroutine is dead. */
bool go_decode(const struct go_layout *layout, const uint8_t *bytes, struct goroutine *goroutine);
/* The runtime's words for a wait reason, in arena; or NULL. */
const char *go_wait_reason(const struct go_layout *layout, struct memory *live, uint8_t reason,
                           struct arena *arena);

static inline bool go_on_stack(const struct goroutine *goroutine, uint64_t address)
{
    return address >= goroutine->stack_low && address < goroutine->stack_high;
}
