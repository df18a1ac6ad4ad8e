/* One goroutine's record. */
#pragma once

#include "runtimes/go/layout.h"

#define GO_LABEL "go"
#define GO_SMALL_STACK (64 * KIB)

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

struct goroutine {
    struct span record;
    enum go_status status;
    struct saved_stack stack; /* where it last left it. Its sp is 0 if that is not on the stack. */
    uint64_t machine;         /* the m that it runs on, or 0 */
    uint64_t locked_machine;  /* the m that it is bound to, or 0 */
};

/* False if the goroutine is dead. */
bool go_decode(const struct go_layout *layout, struct span record, struct goroutine *goroutine);
/* Changes when the goroutine runs. */
uint64_t go_fingerprint(const struct go_layout *layout, struct span record);
/* The address of the m that it runs on or is bound to, or 0. */
uint64_t go_machine_of(const struct go_layout *layout, struct span record);
/* The lowest address in use on the stack of one that is on that thread, which may be NULL. */
uint64_t go_lowest_in_use(const struct goroutine *goroutine, const struct thread *thread);
enum fiber_state go_fiber_state(const struct goroutine *goroutine);

static inline bool go_on_stack(const struct goroutine *goroutine, uint64_t address)
{
    return address >= goroutine->stack.extent.start && address < goroutine->stack.extent.end;
}
