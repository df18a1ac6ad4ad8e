#include "capture/in_place.h"

#include "capture/syscall_rules.h"

void note_sleep(struct tracer *tracer, const struct tracee *tracee, struct thread *thread)
{
    thread->syscall = tracee->seen.syscall;
    resolve_restart(tracer->target, thread->tid, &thread->syscall);
    thread->has_asleep = sleep_clock_read(&tracer->sleep_clock, tracer->target->task_dir,
                                          thread->tid, tracee->cpu, &thread->asleep);
}

/* All but the stack. */
static void take_last_look(struct tracer *tracer, const struct tracee *tracee,
                           struct thread *thread)
{
    const struct target *target = tracer->target;
    const struct proc_syscall *seen = &tracee->seen;
    thread->registers = (struct registers){.pc = seen->pc};
    register_set(&thread->registers, target->arch->sp, seen->sp);
    if (seen->syscall.number != NO_SYSCALL)
        for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
            register_set(&thread->registers, target->arch->syscall_argument_register[i],
                         seen->syscall.argument[i]);
    note_sleep(tracer, tracee, thread);
    recover_thread_pointer(&tracer->stacks, thread);
    thread->when_read = tracee->counters;
    thread->capture = CAPTURE_IN_PLACE;
    thread->consistent = false;
}

void read_sleepers(struct tracer *tracer)
{
    AUTO_VECTOR VECTOR(struct thread *) threads = {0};
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_ASLEEP || tracee->thread->capture == CAPTURE_IN_PLACE)
            continue;
        take_last_look(tracer, tracee, tracee->thread);
        vector_push(&threads, tracee->thread);
    }
    copy_stacks(&tracer->stacks, threads.items, threads.count);
}

bool recheck_sleepers(struct tracer *tracer)
{
    bool all_stayed = true;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_ASLEEP)
            continue;
        if (tracee->thread->capture == CAPTURE_IN_PLACE &&
            has_not_run(tracer->target, tracee->thread->tid, tracee->counters)) {
            tracee->thread->consistent = true;
        } else {
            tracee_forget_reading(tracee);
            all_stayed = false;
        }
    }
    return all_stayed;
}

bool catch_asleep(struct tracer *tracer, struct tracee *tracee)
{
    struct thread thread = *tracee->thread;
    struct tracee trial = *tracee;
    trial.thread = &thread;
    bool lives = tracee_look(&trial, tracer->target);
    if (lives && !trial.seen.running) {
        take_last_look(tracer, &trial, &thread);
        copy_stacks(&tracer->stacks, &(struct thread *){&thread}, 1);
    }
    bool caught =
        lives && !trial.seen.running && has_not_run(tracer->target, thread.tid, trial.counters);
    if (lives && !caught) {
        tracee->counters = trial.counters;
        return false;
    }
    trial.thread = tracee->thread;
    *tracee = trial;
    *tracee->thread = thread;
    if (caught)
        tracee->role = ROLE_ASLEEP;
    return caught;
}
