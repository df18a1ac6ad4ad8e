#include "capture/stop_all.h"

#include "capture/hold.h"
#include "capture/in_place.h"
#include "capture/launch.h"
#include "capture/roster.h"

/* Stopping, copying and releasing one sleeper, with room for a slow machine. */
#define COST_PER_SLEEPER (50 * MICROSECOND)
#define MOST_RESCANS 64

struct stop {
    struct tracer *tracer;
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

/* Backwards, so that the main thread, to which signals go, is traced last. */
static void request_stops(struct tracer *tracer, const struct tracees *tracees, size_t first)
{
    for (size_t i = tracees->list.count; i-- > first;)
        if (hold_seize(tracer, tracees->list.items[i]))
            tracee_interrupt(tracees->list.items[i]);
}

static void await_stops(struct tracer *tracer, const struct tracees *tracees, size_t first)
{
    for (size_t i = tracees->list.count; i-- > first;)
        tracee_await_stop(tracees->list.items[i], tracer->target, tracer->deadline);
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
        await_stops(tracer, &stop->runners, first);
        if (rescan == MOST_RESCANS || deadline_passed(tracer->deadline)) {
            tracer->workspace->threads_missed = true;
            return;
        }
    }
}

/* They are copied first, so that the running threads need not wait for that. */
static void hold_sleepers(struct stop *stop)
{
    struct tracer *tracer = stop->tracer;
    AUTO_VECTOR(struct thread *) threads = {0};
    size_t bytes = 0;
    VECTOR_EACH (tracee, &stop->sleepers.list)
        bytes += stack_size_estimate(&tracer->stacks, (*tracee)->seen.sp);
    workspace_make_ready(tracer->workspace, bytes);
    request_stops(tracer, &stop->sleepers, 0);
    await_stops(tracer, &stop->sleepers, 0);
    VECTOR_EACH (tracee, &stop->sleepers.list) {
        struct thread *thread = (*tracee)->thread;
        if ((*tracee)->hold != HOLD_STOPPED)
            continue;
        thread->consistent = thread->stands_still = true;
        vector_push(&threads, thread);
    }
    copy_stacks(&tracer->stacks, threads.items, threads.count);
}

static void release_all(struct tracer *tracer, const struct tracees *tracees)
{
    VECTOR_EACH (tracee, &tracees->list) {
        (*tracee)->code_epoch = tracer->maps.code_epoch;
        (*tracee)->thread->stands_still = false;
        hold_release(tracer, *tracee);
    }
}

static void hold_runners(struct stop *stop)
{
    struct tracer *tracer = stop->tracer;
    if (stop->runners.list.count) {
        hold_prepare(tracer, stop->runners.list.count, true);
        tracer_take_cpu();
        tracer->workspace->world_start = clock_now();
    }
    request_stops(tracer, &stop->runners, 0);
    await_stops(tracer, &stop->runners, 0);
    if (stop->stops_all) {
        stop_new_threads(stop);
        live_maps_check_code(&tracer->maps);
    }
    hold_copy_stopped(tracer, &stop->runners, true);
    release_all(tracer, &stop->runners);
    if (stop->runners.list.count)
        tracer_yield_cpu(tracer);
}

static void give_up_on_the_rest(struct tracer *tracer, const struct tracees *tracees)
{
    VECTOR_EACH (tracee, &tracees->list) {
        if ((*tracee)->role != ROLE_STOP && (*tracee)->role != ROLE_HOLD)
            continue;
        tracee_release(*tracee, tracer->target);
        tracee_forget_reading(*tracee);
        (*tracee)->unstoppable = true;
    }
}

void stop_chosen_threads(struct tracer *tracer)
{
    struct stop stop = {tracer, tracer->may_stop && tracer->request->options->stop == STOP_ALL};
    roster_select(tracer, ROLE_HOLD, &stop.sleepers);
    roster_select(tracer, ROLE_STOP, &stop.runners);
    hold_sleepers(&stop);
    hold_runners(&stop);
    release_all(tracer, &stop.sleepers);
    give_up_on_the_rest(tracer, &stop.runners);
    give_up_on_the_rest(tracer, &stop.sleepers);
    tracer_end_holding(tracer);
    vector_free(&stop.sleepers.list);
    vector_free(&stop.runners.list);
}
