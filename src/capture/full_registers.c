#include "capture/full_registers.h"

#include "capture/hold.h"
#include "capture/launch.h"
#include "capture/roster.h"
#include "capture/stray_signals.h"
#include "capture/syscall_rules.h"

/* A sleeper needs a CPU to stop, but nobody is held meanwhile. */
#define PATIENCE (250 * MILLISECOND)

static bool resumes_exactly(struct tracer *tracer, const struct thread *thread)
{
    struct proc_status status;
    if (!proc_read_status(tracer->target->task_dir, thread->tid, &status) || status.tracer)
        return false;
    return thread_is_halted(thread->state) ||
           (thread->state == THREAD_SLEEPING &&
            effect_of_waking(tracer->target, &tracer->lender, &thread->syscall,
                             status.seccomp_filters) == WAKE_UNNOTICED);
}

static bool exposes_others(struct tracer *tracer, const struct tracee *tracee, uint32_t ignored)
{
    AUTO_OWNER(struct tracees, list) shields = {0};
    return receives_signals(tracer->target, tracee, ignored) &&
           (!find_shields(tracer, tracee, &shields) || shields.list.count);
}

/* Its stack was copied long ago, so the registers count only if it has slept ever since. */
static bool is_where_it_was(struct tracee *tracee, const struct target *target)
{
    enum thread_state state = tracee->thread->state;
    // The version 1 freezer leaves threads uninterruptible.
    bool sleeps = tracee_look(tracee, target) && !tracee->seen.running &&
                  tracee->thread->state != THREAD_UNINTERRUPTIBLE;
    tracee->thread->state = state;
    return sleeps && has_not_run(target, tracee->thread->tid, tracee->thread->when_read);
}

static void fetch(struct tracer *tracer, struct tracee *tracee)
{
    const struct target *target = tracer->target;
    struct thread *thread = tracee->thread, before = *thread;
    tracer_begin_holding(tracer);
    if (tracer_seize(tracer, tracee) != 0)
        return;
    tracee_interrupt(tracee);
    bool stopped = tracee_await_stop(tracee, target, MIN(clock_now() + PATIENCE, tracer->deadline));
    int64_t held = tracee_release(tracee, target);
    if (held)
        hold_count(tracer, held, false);
    unsigned sp = target->arch->sp;
    if (stopped && thread->registers.value[sp] == before.registers.value[sp] &&
        (thread->syscall.number == before.syscall.number || halt_hides_call(target->arch, &before)))
        thread->state = before.state;
    else
        *thread = before;
    // Each is held alone, so the clock of --max-pause can start anew.
    if (clock_now() - tracer->workspace->hold_start > tracer->request->options->max_pause / 10)
        tracer_end_holding(tracer);
}

void fetch_full_registers(struct tracer *tracer)
{
    roster_init(tracer);
    VECTOR_EACH (thread, &tracer->snapshot->threads) {
        struct tracee *tracee = roster_enrol(tracer, thread);
        if (tracee && thread->capture == CAPTURE_NO_STACK)
            tracee->role = ROLE_NONE;
        else if (tracee)
            tracee->was_in_own_code =
                thread->capture == CAPTURE_STOPPED && thread->state == THREAD_RUNNING;
    }
    uint32_t ignored = ignored_signals(tracer->target);
    EACH_TRACEE (tracee, tracer) {
        if (tracee->thread->lacks_registers && !deadline_passed(tracer->deadline) &&
            !exposes_others(tracer, tracee, ignored) && resumes_exactly(tracer, tracee->thread) &&
            is_where_it_was(tracee, tracer->target))
            fetch(tracer, tracee);
    }
    tracer_end_holding(tracer);
    tracer->workspace->is_finished = true;
    roster_free(tracer);
}
