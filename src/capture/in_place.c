#include "capture/in_place.h"

#include "capture/syscall_rules.h"

#define ATTEMPTS 3

static void take_registers(struct thread *thread, const struct arch *arch,
                           const struct proc_syscall *seen)
{
    thread->registers = (struct registers){.pc = seen->pc};
    register_set(&thread->registers, arch->sp, seen->sp);
    thread->syscall = seen->syscall;
    if (seen->syscall.number != NO_SYSCALL)
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            register_set(&thread->registers, arch->syscall_argument_register[i],
                         seen->syscall.argument[i]);
}

bool is_still_in_place(struct tracee *tracee, const struct target *target)
{
    // In this order: the counters alone would miss a thread that has woken and is still running.
    struct thread_counters now;
    return tracee_look(tracee, target) && !tracee->seen.running &&
           proc_read_counters(target->task_dir, tracee->thread->tid, &now) &&
           now.switches == tracee->counters.switches && now.cpu_ns == tracee->counters.cpu_ns;
}

bool read_in_place(struct tracee *tracee, struct stack_copier *stacks)
{
    const struct target *target = stacks->recorder->target;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct thread thread = *tracee->thread;
        proc_read_counters(target->task_dir, thread.tid, &tracee->counters);
        if (!tracee_look(tracee, target) || tracee->seen.running)
            return false;
        take_registers(&thread, target->arch, &tracee->seen);
        resolve_restart(target, thread.tid, &thread.syscall);

        // These bytes hold for as long as the thread stays, which may be several rounds.
        unsigned round = stacks->recorder->round;
        stacks->recorder->round = EVERY_ROUND;
        recover_thread_pointer(stacks, &thread);
        copy_stacks(stacks, &(struct thread *){&thread}, 1);
        stacks->recorder->round = round;

        if (is_still_in_place(tracee, target)) {
            thread.capture = CAPTURE_IN_PLACE;
            thread.consistent = false;
            if (thread.state == THREAD_RUNNING)
                thread.state = THREAD_SLEEPING;
            *tracee->thread = thread;
            return true;
        }
        if (tracee->role == ROLE_NONE)
            break;
    }
    return false;
}
