#include "capture/world_stop.h"

#include "base/syscall_filter.h"
#include "capture/in_place.h"
#include "capture/launch.h"
#include "capture/roster.h"
#include "capture/stray_signals.h"

#include <errno.h>
#include <sched.h>

/* Stopping, copying and releasing one sleeper, with room for a slow machine. */
#define COST_PER_SLEEPER (50 * MICROSECOND)
/* After this, rounded up to the tracer's tick, the threads that have stopped wait no longer. */
#define PATIENCE MILLISECOND
#define MOST_RESCANS 64

struct stop {
    struct tracer *tracer;
    bool is_instant;
    bool stops_all;
    struct tracees sleepers;
    struct tracees runners;
};

static bool can_stop(const struct tracee *tracee)
{
    // An uninterruptible thread would not stop until it woke.
    return !tracee->unstoppable && tracee->thread->state != THREAD_UNINTERRUPTIBLE;
}

void choose_all_threads(struct tracer *tracer)
{
    int64_t room = tracer->request->options->max_pause / 2 / COST_PER_SLEEPER;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role == ROLE_RUNNING && can_stop(tracee))
            tracee->role = ROLE_STOP;
        if (tracee->role == ROLE_ASLEEP && can_stop(tracee) && room-- > 0) {
            note_sleep(tracer, tracee, tracee->thread);
            tracee->role = ROLE_HOLD;
        }
    }
}

void choose_halted_threads(struct tracer *tracer)
{
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_ASLEEP && tracee->thread->state == THREAD_STOPPED &&
            tracee->seen.syscall.number == NO_SYSCALL && can_stop(tracee))
            tracee->role = ROLE_HOLD;
}

void avoid_stray_signals(struct tracer *tracer)
{
    AUTO_VECTOR struct tracees chosen = {0};
    roster_select(tracer, ROLE_STOP, &chosen);
    uint32_t ignored = chosen.list.count ? ignored_signals(tracer->target) : 0;
    VECTOR_EACH (entry, &chosen.list) {
        struct tracee *tracee = *entry;
        if (!receives_signals(tracer->target, tracee, ignored))
            continue;
        struct exposure exposure = find_exposure(tracer, tracee, ignored);
        // No sleeper is woken for a thread whose stack we have already.
        if (exposure.is_open ||
            (exposure.shields.list.count && thread_has_registers(tracee->thread))) {
            tracee->role = ROLE_DONE;
        } else {
            VECTOR_EACH (shield, &exposure.shields.list)
                (*shield)->role = ROLE_HOLD;
        }
        vector_free(&exposure.shields.list);
    }
}

/* It keeps its sample, if it has one. */
static void give_up_on(struct tracee *tracee)
{
    tracee->unstoppable = true;
    if (tracee->role == ROLE_NONE)
        return;
    if (tracee->thread->capture == CAPTURE_SAMPLED)
        tracee->role = ROLE_DONE;
    else
        tracee_forget_reading(tracee);
}

static void seize(struct tracer *tracer, struct tracee *tracee)
{
    int failure = tracer_seize(tracer, tracee);
    if (!failure)
        return;
    struct proc_status status;
    if (failure == ESRCH || !tracee_read_state(tracee, tracer->target) ||
        !proc_read_status(tracer->target->task_dir, tracee->thread->tid, &status)) {
        tracee_mark_ended(tracee);
        return;
    }
    if (tracee->hold == HOLD_NONE)
        tracee->thread->tracer = status.tracer;
    if (tracee->hold == HOLD_NONE && !status.tracer)
        tracer->workspace->seize_error = failure;
    give_up_on(tracee);
}

/* Backwards, so that the main thread, to which signals go, is traced last. */
static void request_stops(struct tracer *tracer, const struct tracees *tracees, size_t first)
{
    for (size_t i = tracees->list.count; i-- > first;) {
        struct tracee *tracee = tracees->list.items[i];
        tracer_begin_holding(tracer);
        if (!tracer->workspace->dumping_core && !deadline_passed(tracer->deadline))
            seize(tracer, tracee);
        else
            give_up_on(tracee);
        if (tracee->hold == HOLD_SEIZED && !tracee->unstoppable)
            tracee_interrupt(tracee);
    }
}

static void await_stops(struct stop *stop, const struct tracees *tracees, size_t first,
                        int64_t deadline)
{
    for (size_t i = tracees->list.count; i-- > first;)
        tracee_await_stop(tracees->list.items[i], stop->tracer->target, deadline);
}

static void copy_stopped(struct stop *stop, struct tracee *const *tracees, size_t count)
{
    AUTO_VECTOR VECTOR(struct thread *) threads = {0};
    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->hold != HOLD_STOPPED)
            continue;
        vector_push(&threads, tracees[i]->thread);
        tracees[i]->thread->consistent = stop->is_instant;
        tracees[i]->code_epoch = stop->tracer->maps.code_epoch;
    }
    copy_stacks(&stop->tracer->stacks, threads.items, threads.count);
}

static void release(struct stop *stop, struct tracee *tracee)
{
    if (tracee->hold != HOLD_STOPPED)
        return;
    struct pause *pause = &stop->tracer->workspace->pause;
    int64_t held = tracee_release(tracee, stop->tracer->target);
    pause->longest_hold = MAX(pause->longest_hold, held);
    if (tracee->role == ROLE_STOP)
        pause->world = MAX(pause->world, held);
    tracee->role = ROLE_DONE;
}

static void release_all(struct stop *stop, const struct tracees *tracees)
{
    VECTOR_EACH (tracee, &tracees->list)
        release(stop, *tracee);
}

/* Returns whether it is still worth waiting for. */
static bool take_if_stopped(struct stop *stop, struct tracee *tracee)
{
    if (tracee->hold != HOLD_REQUESTED || tracee->unstoppable)
        return false;
    // It was not held while it waited for a CPU, or went on with its call.
    int64_t requested = tracee->held_since, now = clock_now();
    if (!tracee_await_stop(tracee, stop->tracer->target, 0))
        return tracee->hold == HOLD_REQUESTED && can_stop(tracee);
    tracee->held_since = MAX(requested, now - 2 * PATIENCE);
    // The copy of a fiber's stack runs on into its neighbours, which may have run since.
    unsigned round = stop->tracer->recorder.round;
    stop->tracer->recorder.round = EVERY_ROUND;
    copy_stopped(stop, &tracee, 1);
    stop->tracer->recorder.round = round;
    release(stop, tracee);
    return false;
}

/*
 * A thread that has been asked to stop runs none of its own code any more. So however late it
 * stops, it is where it was at the instant, and the others need not wait for it.
 */
static void take_latecomers(struct stop *stop)
{
    for (int64_t nap = 50 * MICROSECOND;; nap = MIN(2 * nap, PATIENCE)) {
        bool waiting = false;
        VECTOR_EACH (tracee, &stop->runners.list)
            waiting |= take_if_stopped(stop, *tracee);
        if (!waiting || deadline_passed(stop->tracer->deadline))
            return;
        clock_sleep(nap);
    }
}

/* Only the threads that were stopped last can have started others. */
static void stop_new_threads(struct stop *stop)
{
    struct tracer *tracer = stop->tracer;
    for (int rescan = 0;; rescan++) {
        size_t known = tracer->workspace->thread_count, first = stop->runners.list.count;
        if (!roster_add_new_threads(tracer))
            return;
        for (size_t i = known; i < tracer->workspace->thread_count; i++) {
            struct tracee *tracee = &tracer->tracees[i];
            if (tracee->role != ROLE_NONE && can_stop(tracee)) {
                tracee->role = ROLE_STOP;
                vector_push(&stop->runners.list, tracee);
            }
        }
        request_stops(tracer, &stop->runners, first);
        await_stops(stop, &stop->runners, first, tracer->deadline);
        if (rescan == MOST_RESCANS || deadline_passed(tracer->deadline)) {
            tracer->workspace->threads_missed = true;
            return;
        }
    }
}

static void copy_for_runtimes(struct tracer *tracer)
{
    struct copier *copier = &tracer->recorder.copier;
    copier->maps = tracer->maps.current;
    copier->threads = tracer->workspace->threads;
    copier->thread_count = tracer->workspace->thread_count;
    copier->deadline = tracer->deadline;
    if (tracer->request->copy_more)
        tracer->request->copy_more(tracer->request->argument, copier);
    tracer->workspace->runtimes_copied = !copier->exhausted;
    copier->deadline = NO_DEADLINE;
    copier->exhausted = false;
}

/* Being preempted while the world is stopped would be the longest part of the pause. */
static void set_urgent(const struct stop *stop, bool urgent)
{
    if (stop->runners.list.count)
        optional_syscall(SYS_sched_setscheduler, 0, urgent ? SCHED_FIFO : SCHED_OTHER,
                         &(struct sched_param){.sched_priority = urgent});
}

static void hold_runners(struct stop *stop)
{
    struct tracer *tracer = stop->tracer;
    struct workspace *workspace = tracer->workspace;
    workspace->world_start = stop->runners.list.count ? clock_now() : 0;
    request_stops(tracer, &stop->runners, 0);
    await_stops(stop, &stop->runners, 0,
                stop->stops_all ? tracer->deadline : clock_now() + PATIENCE);
    // In the other modes no thread that starts threads or loads code is stopped.
    if (stop->stops_all) {
        stop_new_threads(stop);
        live_maps_check_code(&tracer->maps, true);
    }
    copy_stopped(stop, stop->runners.list.items, stop->runners.list.count);
    if (stop->is_instant) {
        workspace->time = clock_read(CLOCK_REALTIME);
        copy_for_runtimes(tracer);
    }
    release_all(stop, &stop->runners);
}

static size_t bytes_needed(const struct stop *stop)
{
    const struct tracer *tracer = stop->tracer;
    size_t bytes = stop->is_instant ? tracer->request->more_bytes : 0;
    VECTOR_EACH (tracee, &stop->sleepers.list)
        bytes += stack_size_estimate(&tracer->stacks, (*tracee)->seen.sp);
    return bytes + stop->runners.list.count * 32 * KIB;
}

static void give_up_on_the_rest(struct stop *stop, const struct tracees *tracees)
{
    VECTOR_EACH (tracee, &tracees->list) {
        if ((*tracee)->role != ROLE_STOP && (*tracee)->role != ROLE_HOLD)
            continue;
        tracee_release(*tracee, stop->tracer->target);
        give_up_on(*tracee);
    }
}

void stop_the_world(struct tracer *tracer, bool is_instant)
{
    struct stop stop = {tracer, is_instant};
    stop.stops_all = tracer->may_stop && tracer->request->options->stop == STOP_ALL;
    roster_select(tracer, ROLE_HOLD, &stop.sleepers);
    roster_select(tracer, ROLE_STOP, &stop.runners);
    if (stop.sleepers.list.count || stop.runners.list.count)
        workspace_make_ready(tracer->workspace, bytes_needed(&stop));

    request_stops(tracer, &stop.sleepers, 0);
    await_stops(&stop, &stop.sleepers, 0, tracer->deadline);
    copy_stopped(&stop, stop.sleepers.list.items, stop.sleepers.list.count);

    set_urgent(&stop, true);
    hold_runners(&stop);
    set_urgent(&stop, false);
    take_latecomers(&stop);
    release_all(&stop, &stop.sleepers);

    give_up_on_the_rest(&stop, &stop.runners);
    give_up_on_the_rest(&stop, &stop.sleepers);
    tracer_end_holding(tracer);
    vector_free(&stop.sleepers.list);
    vector_free(&stop.runners.list);
}
