#include "capture/in_place.h"

#include "capture/runtime_copy.h"
#include "capture/syscall_rules.h"

/* The estimate can be far too high where stacks have no mappings of their own. */
#define LIKELY_STACK_SIZE (8 * KIB)

void note_sleep(struct tracer *tracer, const struct tracee *tracee, struct thread *thread)
{
    thread->syscall = tracee->seen.syscall;
    resolve_restart(tracer->target, thread->tid, &thread->syscall);
    if (!tracer->sleep_clock)
        return;
    int64_t last_run =
        tracee->last_run ? tracee->last_run : read_last_run(tracer->target->task_dir, thread->tid);
    thread->has_asleep =
        sleep_clock_since(tracer->sleep_clock, tracee->cpu, last_run, &thread->asleep);
}

static void take_few_registers(const struct arch *arch, const struct proc_syscall *seen,
                               struct registers *registers)
{
    *registers = (struct registers){.pc = seen->pc};
    register_set(registers, arch->sp, seen->sp);
    for (size_t i = 0; i < SYSCALL_ARGUMENTS && seen->syscall.number != NO_SYSCALL; i++)
        register_set(registers, arch->syscall_argument_register[i], seen->syscall.argument[i]);
}

/* All but the stack. */
static void take_last_look(struct tracer *tracer, const struct tracee *tracee,
                           struct thread *thread)
{
    if (!tracee->last_run)
        take_few_registers(tracer->target->arch, &tracee->seen, &thread->registers);
    note_sleep(tracer, tracee, thread);
    recover_thread_pointer(&tracer->stacks, thread);
    thread->when_read = tracee->counters;
    thread->capture = CAPTURE_IN_PLACE;
    thread->consistent = false;
    thread->stands_still = true;
}

void read_sleepers(struct tracer *tracer)
{
    AUTO_VECTOR(struct thread *) threads = {0};
    size_t bytes = 0;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_ASLEEP || tracee->thread->capture == CAPTURE_IN_PLACE)
            continue;
        take_last_look(tracer, tracee, tracee->thread);
        vector_push(&threads, tracee->thread);
        bytes += MIN(stack_size_estimate(&tracer->stacks, tracee->seen.sp), LIKELY_STACK_SIZE);
    }
    workspace_make_ready(tracer->workspace, bytes);
    copy_stacks(&tracer->stacks, threads.items, threads.count);
}

static void confirm_by_view(const struct kernel_thread *view, void *argument)
{
    struct tracer *tracer = argument;
    const uint64_t *index = hash_map_find(&tracer->by_tid, (uint64_t)view->tid);
    struct tracee *tracee = index ? &tracer->tracees[*index] : NULL;
    if (tracee && view->arrivals == tracee->counters.switches &&
        view->cpu_ns == tracee->counters.cpu_ns)
        tracee->confirmed_in = tracer->workspace->round;
}

bool recheck_sleepers(struct tracer *tracer)
{
    if (tracer->has_view)
        kernel_view_process(tracer->target, confirm_by_view, tracer);
    bool all_stayed = true;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_ASLEEP)
            continue;
        if (tracee->thread->capture == CAPTURE_IN_PLACE &&
            (tracee->confirmed_in == tracer->workspace->round ||
             has_not_run(tracer->target, tracee->thread->tid, tracee->counters))) {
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
    size_t logged = tracer->workspace->log_count;
    bool lives = tracee_look(&trial, tracer->target);
    if (lives && !trial.seen.running) {
        take_last_look(tracer, &trial, &thread);
        copy_stacks(&tracer->stacks, &(struct thread *){&thread}, 1);
        live_maps_check_stacks(&tracer->maps, &(struct thread *){&thread}, 1);
        trial.code_epoch = tracer->maps.code_epoch;
        copy_runtimes_of_thread(tracer, &thread);
    }
    bool caught =
        lives && !trial.seen.running && has_not_run(tracer->target, thread.tid, trial.counters);
    if (lives && !caught) {
        tracer->workspace->log_count = logged;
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
