#include "runtimes/go/goroutine.h"

#define STATUS_BEING_SCANNED 0x1000U

bool go_decode(const struct go_layout *layout, struct span record, struct goroutine *goroutine)
{
    const struct layout *fields = &layout->fields;
    bool in_syscall = record_get(fields, record, G_SYSCALL_SP);
    *goroutine = (struct goroutine){
        .record = record,
        .status = (uint32_t)record_get(fields, record, G_STATUS) & ~STATUS_BEING_SCANNED,
        .stack = {.pc = record_get(fields, record, in_syscall ? G_SYSCALL_PC : G_PC),
                  .sp = record_get(fields, record, in_syscall ? G_SYSCALL_SP : G_SP),
                  .link = in_syscall ? 0 : record_get(fields, record, G_LINK),
                  .root = ROOT_RULE,
                  .extent = {record_get(fields, record, G_STACK_LOW),
                             record_get(fields, record, G_STACK_HIGH)}},
        .machine = record_get(fields, record, G_MACHINE),
        .locked_machine = record_get(fields, record, G_LOCKED_MACHINE),
    };
    goroutine->stack.exact_pc = goroutine->stack.pc == record_get(fields, record, G_START_PC);
    if (!go_on_stack(goroutine, goroutine->stack.sp))
        goroutine->stack.sp = 0;
    enum go_status status = goroutine->status;
    return status != GO_IDLE && status != GO_DEAD && status != GO_DEAD_EXTRA;
}

uint64_t go_fingerprint(const struct go_layout *layout, struct span record)
{
    static const enum go_field changing[] = {G_ID, G_TURNS,      G_STACK_HIGH, G_SP,
                                             G_PC, G_SYSCALL_SP, G_SYSCALL_PC, G_MACHINE};
    uint64_t hash = record_get(&layout->fields, record, G_STATUS) & ~STATUS_BEING_SCANNED;
    for (size_t i = 0; i < ARRAY_SIZE(changing); i++)
        hash = hash_mix(hash, record_get(&layout->fields, record, changing[i]));
    return hash;
}

uint64_t go_machine_of(const struct go_layout *layout, struct span record)
{
    return record_get(&layout->fields, record, G_MACHINE)
               ?: record_get(&layout->fields, record, G_LOCKED_MACHINE);
}

/* A running goroutine's sp is in its thread's registers, or in a signal frame. */
uint64_t go_lowest_in_use(const struct goroutine *goroutine, const struct thread *thread)
{
    struct address_range extent = goroutine->stack.extent;
    if (extent.end - extent.start <= GO_SMALL_STACK)
        return extent.start;
    if (thread && thread->stack.size && go_on_stack(goroutine, thread->stack.start))
        return thread->stack.start;
    return goroutine->status == GO_RUNNING ? extent.start : goroutine->stack.sp;
}

enum fiber_state go_fiber_state(const struct goroutine *goroutine)
{
    switch (goroutine->status) {
    case GO_RUNNABLE:
    case GO_PREEMPTED:
        return goroutine->stack.exact_pc ? FIBER_NEW : FIBER_RUNNABLE;
    case GO_RUNNING:
    case GO_SYSCALL:
        return FIBER_RUNNING;
    case GO_COPYING_STACK:
        return goroutine->machine ? FIBER_RUNNING : FIBER_PARKED;
    case GO_WAITING:
    case GO_LEAKED:
        return FIBER_PARKED;
    default:
        return FIBER_STATE_UNKNOWN;
    }
}
