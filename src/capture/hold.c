#include "capture/hold.h"

#include "capture/launch.h"
#include "capture/runtime_copy.h"

#include <errno.h>

#define LIKELY_STACK_SIZE (64 * KIB)

void hold_prepare(struct tracer *tracer, size_t threads, bool is_instant)
{
    size_t more = is_instant && !tracer->workspace->copied_ahead ? tracer->request->more_bytes : 0;
    workspace_make_ready(tracer->workspace, more + threads * LIKELY_STACK_SIZE);
    // The same check in the hold then finds the kernel's caches warm.
    live_maps_check_code(&tracer->maps);
}

bool hold_seize(struct tracer *tracer, struct tracee *tracee)
{
    struct workspace *workspace = tracer->workspace;
    tracer_begin_holding(tracer);
    bool is_barred = workspace->dumping_core || deadline_passed(tracer->deadline);
    int failure = is_barred ? EBUSY : tracer_seize(tracer, tracee);
    if (!failure)
        return true;
    tracee->unstoppable = true;
    if (is_barred)
        return false;
    struct proc_status status;
    if (failure == ESRCH || !tracee_read_state(tracee, tracer->target) ||
        !proc_read_status(tracer->target->task_dir, tracee->thread->tid, &status)) {
        tracee_mark_ended(tracee);
    } else if (tracee->hold == HOLD_NONE) {
        tracee->thread->tracer = status.tracer;
        workspace->seize_error = status.tracer ? workspace->seize_error : failure;
    }
    return false;
}

void hold_copy(struct tracer *tracer, struct tracee *const *tracees, size_t count, bool is_instant)
{
    AUTO_VECTOR(struct thread *) threads = {0};
    for (size_t i = 0; i < count; i++)
        if (thread_has_registers(tracees[i]->thread))
            vector_push(&threads, tracees[i]->thread);
    // The copy of a fiber's stack runs on into its neighbours, which have run since the instant.
    tracer->recorder.round = is_instant ? tracer->workspace->round : EVERY_ROUND;
    copy_stacks(&tracer->stacks, threads.items, threads.count);
    tracer->recorder.round = EVERY_ROUND;
    live_maps_check_stacks(&tracer->maps, threads.items, threads.count);

    for (size_t i = 0; i < count; i++) {
        tracees[i]->thread->consistent = is_instant;
        tracees[i]->thread->stands_still = true;
        tracees[i]->code_epoch = tracer->maps.code_epoch;
    }
    if (is_instant)
        tracer->workspace->time = clock_read(CLOCK_REALTIME);
    if (is_instant && !tracer->workspace->copied_ahead)
        copy_runtimes(tracer);
    else
        for (size_t i = 0; i < count; i++)
            copy_runtimes_of_thread(tracer, tracees[i]->thread);
    for (size_t i = 0; i < count; i++)
        tracees[i]->thread->stands_still = false;
}

void hold_copy_stopped(struct tracer *tracer, const struct tracees *tracees, bool is_instant)
{
    AUTO_OWNER(struct tracees, list) stopped = {0};
    VECTOR_EACH (tracee, &tracees->list)
        if ((*tracee)->hold == HOLD_STOPPED)
            vector_push(&stopped.list, *tracee);
    if (stopped.list.count || is_instant)
        hold_copy(tracer, stopped.list.items, stopped.list.count, is_instant);
}

static bool was_running(const struct tracee *tracee)
{
    return tracee->role == ROLE_RUNNING || tracee->role == ROLE_STOP;
}

void hold_release(struct tracer *tracer, struct tracee *tracee)
{
    if (tracee->hold != HOLD_STOPPED)
        return;
    hold_count(tracer, tracee_release(tracee, tracer->target), was_running(tracee));
    tracee->role = ROLE_DONE;
}

static void hold_until_exit(struct tracer *tracer, struct tracee *tracee)
{
    if (tracee->hold != HOLD_STOPPED)
        return;
    hold_count(tracer, clock_now() - tracee->held_since, was_running(tracee));
    tracee->role = ROLE_DONE;
}

bool hold_release_all(struct tracer *tracer, const struct tracees *held)
{
    enum tracee_hold last = held->list.count ? (*vector_last(&held->list))->hold : HOLD_NONE;
    bool stays_traced = last != HOLD_STOPPED && last != HOLD_NONE;
    for (size_t i = held->list.count; i--;)
        (stays_traced ? hold_until_exit : hold_release)(tracer, held->list.items[i]);
    return !stays_traced;
}

void hold_count(struct tracer *tracer, int64_t duration, bool was_running)
{
    pause_add(&tracer->workspace->pause,
              (struct pause){was_running ? duration : 0, duration, duration, 1});
}
