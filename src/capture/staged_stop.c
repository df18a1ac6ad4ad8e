/*
 * The stop. Idle threads are taken first and released last, so that the time for which the active
 * ones are held does not depend on how many there are. docs/architecture.md has the reasons.
 */
#include "capture/tracer.h"

#include "capture/in_place.h"
#include "capture/syscall_rules.h"

#include <errno.h>
#include <sched.h>

#define MAX_ROUNDS 4
#define MAX_RESCANS 64
/* How long a running thread that cannot be stopped gets to fall asleep. */
#define DOZE_OFF_TIME (5 * MILLISECOND)

static void leave_in_place(struct tracer *tracer, struct tracee *tracee)
{
    tracee->role = ROLE_IN_PLACE;
    if (read_in_place(tracee, &tracer->stacks) || tracee->role == ROLE_NONE)
        return;
    tracee->role = ROLE_ACTIVE;
    tracee->just_moved = true;
    tracee->thread->consistent = false;
    if (tracee->thread->capture != CAPTURE_IN_PLACE) {
        tracee->thread->capture = CAPTURE_RUNNING;
        tracee->thread->state = THREAD_RUNNING;
        tracee->thread->syscall.number = NO_SYSCALL;
    }
}

static void note_refusal(struct tracer *tracer, struct tracee *tracee, int failure)
{
    struct proc_status status;
    if (failure == ESRCH || !tracee_read_state(tracee, tracer->target) ||
        !proc_read_status(tracer->target->task_dir, tracee->thread->tid, &status)) {
        tracee_mark_ended(tracee);
        return;
    }
    tracee->unstoppable = true;
    tracee->thread->tracer = status.tracer;
    if (!status.tracer)
        tracer->workspace->seize_error = failure;
    leave_in_place(tracer, tracee);
}

/* Nothing narrows the race with a thread entering a call like a late look. */
static bool passes_last_look(struct tracer *tracer, struct tracee *tracee)
{
    if (tracee->presumed_idle && roster_confirm_presumption(tracer, tracee))
        return true;
    roster_drop_presumption(tracer, tracee);
    if (tracee->role == ROLE_NONE || !tracee_look(tracee, tracer->target))
        return false;
    if (!roster_may_stop(tracer, tracee)) {
        leave_in_place(tracer, tracee);
        // If it has woken meanwhile, it can be stopped after all.
        return tracee->role == ROLE_ACTIVE && tracee_look(tracee, tracer->target) &&
               roster_may_stop(tracer, tracee);
    }
    if (tracee->role == ROLE_IDLE && tracee->seen.running)
        tracee->role = ROLE_ACTIVE;
    return true;
}

static void request_stop(struct tracer *tracer, struct tracee *tracee)
{
    enum tracee_role role = tracee->role;
    if (tracer->mode != STOP_NONE)
        tracer_begin_holding(tracer);
    // One that has turned out to have another role is taken with those.
    if (!passes_last_look(tracer, tracee) || tracee->role != role)
        return;
    tracer->seizes++;
    int failure = tracee_request_stop(tracee, tracer->target);
    tracer->seizes++;
    if (failure)
        note_refusal(tracer, tracee, failure);
}

static void stop_all(struct tracer *tracer, enum tracee_role role, size_t first)
{
    struct tracee *end = tracer->tracees + tracer->workspace->thread_count;
    // Backwards, so that the leader is traced last.
    for (struct tracee *tracee = end; tracee-- > tracer->tracees + first;)
        if (tracee->role == role && tracee->hold == HOLD_NONE)
            request_stop(tracer, tracee);
    for (struct tracee *tracee = end; tracee-- > tracer->tracees + first;)
        if (tracee->role == role && tracee->hold == HOLD_REQUESTED &&
            !tracee_await_stop(tracee, tracer->target, tracer->deadline) &&
            tracee->role != ROLE_NONE)
            leave_in_place(tracer, tracee);
}

static void copy_all(struct tracer *tracer, enum tracee_role role)
{
    struct thread *batch[STACKS_PER_BATCH];
    size_t count = 0;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role == role && tracee->hold == HOLD_STOPPED)
            batch[count++] = tracee->thread;
        if (count == STACKS_PER_BATCH) {
            copy_stacks(&tracer->stacks, batch, count);
            count = 0;
        }
    }
    copy_stacks(&tracer->stacks, batch, count);
}

static void release_all(struct tracer *tracer, enum tracee_role role)
{
    struct pause *pause = &tracer->workspace->pause;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != role)
            continue;
        int64_t held = tracee_release(tracee, tracer->target);
        pause->longest_hold = MAX(pause->longest_hold, held);
        if (role == ROLE_ACTIVE && held)
            pause->world = MAX(pause->world, held);
    }
}

/* Locks that may have an owner are read at the instant. The rest need not lengthen it. */
static void copy_futex_windows(struct tracer *tracer, bool owned)
{
    AUTO_VECTOR VECTOR(struct address_range) windows = {0};
    uint64_t page = (uint64_t)getpagesize();
    struct address_range window, previous = {0};
    EACH_TRACEE (tracee, tracer) {
        const struct syscall *call = &tracee->thread->syscall;
        bool now = futex_may_have_owner(call) || tracee->role == ROLE_ACTIVE;
        if (now != owned || !futex_window(tracer->target->arch, call, &window) ||
            window.start == previous.start)
            continue;
        previous = window;
        // The page before the word may not be mapped.
        uint64_t word_page = align_down(call->argument[0], page);
        if (window.start < word_page) {
            vector_push(&windows, (struct address_range){window.start, word_page});
            window.start = word_page;
        }
        vector_push(&windows, window);
    }
    tracer->recorder.copier.copy(&tracer->recorder.copier, windows.items, windows.count, NULL);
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

static void stop_active_threads(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    stop_all(tracer, ROLE_ACTIVE, 0);
    for (int rescan = 0;; rescan++) {
        size_t known = workspace->thread_count;
        if (!roster_add_new_threads(tracer))
            return;
        stop_all(tracer, ROLE_ACTIVE, known);
        // Without a stop there is no instant, and so no list that is complete.
        if (tracer->mode == STOP_NONE)
            return;
        if (rescan == MAX_RESCANS || deadline_passed(tracer->deadline)) {
            workspace->threads_missed = true;
            return;
        }
    }
}

/* Being preempted while the world is stopped would be the longest part of the pause. */
static void set_urgent(const struct tracer *tracer, bool urgent)
{
    if (tracer->mode != STOP_NONE)
        sched_setscheduler(0, urgent ? SCHED_FIFO : SCHED_OTHER,
                           &(struct sched_param){.sched_priority = urgent});
}

static void take_instant(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    set_urgent(tracer, true);
    stop_all(tracer, ROLE_BRIEF, 0);
    copy_all(tracer, ROLE_BRIEF);

    workspace->world_start = clock_now();
    stop_active_threads(tracer);
    workspace->time = clock_read(CLOCK_REALTIME);
    copy_all(tracer, ROLE_ACTIVE);
    copy_futex_windows(tracer, true);
    live_maps_check_code(&tracer->maps, true);
    workspace->stage = STAGE_THREADS_COPIED;
    copy_for_runtimes(tracer);
    workspace->same_program = target_is_same_program(tracer->target);
    int64_t world = clock_now() - workspace->world_start;
    release_all(tracer, ROLE_ACTIVE);

    release_all(tracer, ROLE_BRIEF);
    set_urgent(tracer, false);
    if (workspace->hold_start)
        workspace->pause.world = MAX(workspace->pause.world, world);
}

/* Leaves each thread that is not held either read in place and asleep, or active. */
static void refresh_in_place_threads(struct tracer *tracer)
{
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_IN_PLACE && (tracee->thread->capture != CAPTURE_IN_PLACE ||
                                              !is_still_in_place(tracee, tracer->target)))
            if (tracee->role != ROLE_NONE)
                leave_in_place(tracer, tracee);
}

static void catch_unstoppable_threads_asleep(struct tracer *tracer)
{
    int64_t until = MIN(clock_now() + DOZE_OFF_TIME, tracer->deadline);
    for (bool any_running = true; any_running && !deadline_passed(until);) {
        any_running = false;
        EACH_TRACEE (tracee, tracer) {
            if (tracee->role != ROLE_ACTIVE || (tracer->mode != STOP_NONE && !tracee->unstoppable))
                continue;
            leave_in_place(tracer, tracee);
            any_running |= tracee->role == ROLE_ACTIVE;
        }
        if (any_running)
            clock_sleep(50 * MICROSECOND);
    }
}

/* Whether all that were not held have stayed. The others become active, for another round. */
static bool confirm_in_place_threads(struct tracer *tracer)
{
    bool all_stayed = true;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role == ROLE_IN_PLACE) {
            bool stayed = is_still_in_place(tracee, tracer->target);
            // One that has ended may have started another first.
            all_stayed &= stayed;
            if (tracee->role == ROLE_NONE)
                continue;
            tracee->thread->consistent = stayed;
            tracee->just_moved = !stayed;
            tracee->role = stayed ? ROLE_IN_PLACE : ROLE_ACTIVE;
        } else if (tracee->role == ROLE_ACTIVE) {
            all_stayed &= tracee->thread->consistent;
        }
    }
    return all_stayed;
}

static size_t bytes_needed(const struct tracer *tracer, bool for_idle)
{
    size_t bytes = 0, estimate = 0;
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role == ROLE_ACTIVE) {
            bytes += MIN(tracer->request->unbounded_stack_limit, 32 * KIB);
        } else if (tracee->role == ROLE_BRIEF || (for_idle && tracee->role == ROLE_IDLE)) {
            if (!tracee->presumed_idle)
                estimate = stack_size_estimate(&tracer->stacks, tracee->seen.sp);
            bytes += estimate;
        }
    }
    return bytes + tracer->request->more_bytes + 64 * KIB;
}

static void begin_round(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    workspace->stage = STAGE_STARTED;
    workspace->runtimes_copied = workspace->same_program = false;
    // What the last round took from threads that have since run on is of no use.
    EACH_TRACEE (tracee, tracer)
        if (tracee->hold == HOLD_NONE && tracee->thread->capture == CAPTURE_STOPPED)
            tracee->thread->capture = CAPTURE_NOT_REACHED;

    workspace_make_ready(workspace, bytes_needed(tracer, false));
    live_maps_check_code(&tracer->maps, false);
    tracer->recorder.round = ++workspace->round;
    copy_futex_windows(tracer, false);
    if (workspace->round == 1)
        refresh_in_place_threads(tracer);
    catch_unstoppable_threads_asleep(tracer);
}

static bool has_time_for_another(const struct tracer *tracer, int64_t round_start)
{
    int64_t now = clock_now(), world = now - tracer->workspace->world_start;
    return tracer->workspace->round < MAX_ROUNDS && tracer->workspace->runtimes_copied &&
           world < tracer->request->options->max_pause / 10 &&
           now + 3 * (now - round_start) < tracer->deadline;
}

void staged_stop(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    live_maps_init(&tracer->maps, tracer->target, workspace, tracer->surveyed_maps);
    recorder_init(&tracer->recorder, tracer->target, workspace);
    stack_copier_init(&tracer->stacks, &tracer->recorder, &tracer->maps,
                      tracer->request->unbounded_stack_limit);
    roster_build(tracer);
    refresh_in_place_threads(tracer);
    workspace_make_ready(workspace, bytes_needed(tracer, true));

    stop_all(tracer, ROLE_IDLE, 0);
    copy_all(tracer, ROLE_IDLE);
    roster_shield_threads_in_place(tracer);
    for (bool again = true; again;) {
        int64_t round_start = clock_now();
        begin_round(tracer);
        take_instant(tracer);
        again = target_is_same_program(tracer->target) && !confirm_in_place_threads(tracer) &&
                has_time_for_another(tracer, round_start);
    }
    release_all(tracer, ROLE_IDLE);
    // Those that were asked to stop, and did so only after they had been given up on.
    release_all(tracer, ROLE_IN_PLACE);
    release_all(tracer, ROLE_ACTIVE);
    workspace->stage = STAGE_FINISHED;
}
