#include "capture/rounds.h"

#include "capture/in_place.h"
#include "capture/roster.h"
#include "capture/running.h"
#include "capture/syscall_rules.h"
#include "capture/world_stop.h"

#define MOST_ROUNDS 4
/* Without a runtime, the one instant is worth only this much more. */
#define CHEAP_ROUND (2 * MILLISECOND)
#define MOST_LATE_PASSES 3
/* The same while every thread ends before it can be read. */
#define MOST_FRUITLESS_PASSES 1000

static void copy_futex_windows(struct tracer *tracer)
{
    AUTO_VECTOR VECTOR(struct address_range) windows = {0};
    uint64_t page = (uint64_t)getpagesize();
    struct address_range window, previous = {0};
    EACH_TRACEE (tracee, tracer) {
        const struct syscall *call = &tracee->thread->syscall;
        if (!futex_window(tracer->target->arch, call, &window) || window.start == previous.start)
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

static void note_other_debugger(struct tracer *tracer, const struct proc_status *status)
{
    const uint64_t *index = hash_map_find(&tracer->by_tid, (uint64_t)tracer->target->live_tid);
    if (!index || !status->tracer)
        return;
    tracer->tracees[*index].thread->tracer = status->tracer;
    tracer->tracees[*index].unstoppable = true;
}

static void set_sleep_clock(struct tracer *tracer)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    EACH_TRACEE (tracee, tracer)
        CPU_SET(tracee->cpu, &cpus);
    sleep_clock_init(&tracer->sleep_clock, &cpus);
}

static void enrol_threads(struct tracer *tracer)
{
    struct proc_status status = {0};
    roster_add_first_threads(tracer);
    set_sleep_clock(tracer);
    proc_read_status(tracer->target->task_dir, tracer->target->live_tid, &status);
    note_other_debugger(tracer, &status);
    tracer->workspace->dumping_core = status.dumping_core;
    tracer->may_stop &= !status.dumping_core;
    if (tracer->may_stop && tracer->request->options->stop == STOP_ALL)
        choose_all_threads(tracer);
    else if (tracer->may_stop && tracer->request->copy_more)
        choose_halted_threads(tracer);
}

static void choose_threads_to_stop(struct tracer *tracer)
{
    read_sleepers(tracer);
    read_running_threads(tracer);
    if (tracer->request->options->stop == STOP_SAFE)
        avoid_stray_signals(tracer);
}

/* Returns whether no sleeper has woken and no thread has begun. */
static bool take_instant(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    tracer->recorder.round = ++workspace->round;
    stop_the_world(tracer, true);
    copy_futex_windows(tracer);
    tracer->recorder.round = EVERY_ROUND;

    bool all_stayed = recheck_sleepers(tracer);
    workspace->same_program = target_is_same_program(tracer->target);
    return !roster_add_new_threads(tracer) && all_stayed;
}

static bool is_worth_another_round(const struct tracer *tracer, int64_t began)
{
    const struct workspace *workspace = tracer->workspace;
    const struct capture_request *request = tracer->request;
    // A thread that was left running will be so again.
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == ROLE_DONE &&
            (tracee->thread->capture != CAPTURE_STOPPED || !request->copy_more))
            return false;
    int64_t now = clock_now(), cost = now - began;
    return workspace->round < MOST_ROUNDS && workspace->same_program &&
           workspace->runtimes_copied && request->options->stop != STOP_ALL &&
           cost < (request->copy_more ? request->options->max_pause / 10 : CHEAP_ROUND) &&
           now + 3 * cost < tracer->deadline;
}

static void take_rounds(struct tracer *tracer)
{
    for (;;) {
        choose_threads_to_stop(tracer);
        int64_t began = clock_now();
        if (take_instant(tracer) || !is_worth_another_round(tracer, began))
            return;
        EACH_TRACEE (tracee, tracer)
            if (tracee->role == ROLE_DONE)
                tracee_forget_reading(tracee);
    }
}

/* Makes running threads of all that are still to be read, and counts them. */
static size_t count_unread(struct tracer *tracer, bool *any_read)
{
    size_t unread = 0;
    EACH_TRACEE (tracee, tracer) {
        const struct thread *thread = tracee->thread;
        bool is_new = tracee->role == ROLE_ASLEEP && thread->capture != CAPTURE_IN_PLACE;
        // The maps no longer have some code that it may have been in.
        bool is_outdated = thread_has_registers(thread) && !thread->consistent &&
                           tracee->code_epoch != tracer->maps.code_epoch;
        if (is_new || is_outdated)
            tracee_forget_reading(tracee);
        unread += tracee->role == ROLE_RUNNING;
        *any_read |= tracee->role == ROLE_ASLEEP || tracee->role == ROLE_DONE;
    }
    return unread;
}

/* Those that woke or began after the instant get a stack of a moment later. */
static void read_late_threads(struct tracer *tracer)
{
    for (int pass = 0; target_is_same_program(tracer->target); pass++) {
        bool any_read = false;
        size_t unread = count_unread(tracer, &any_read);
        if (any_read ? !unread || pass >= MOST_LATE_PASSES
                     : pass >= MOST_FRUITLESS_PASSES || deadline_passed(tracer->deadline))
            return;
        if (unread) {
            choose_threads_to_stop(tracer);
            stop_the_world(tracer, false);
        } else {
            roster_add_new_threads(tracer);
        }
    }
}

void read_all_threads(struct tracer *tracer)
{
    roster_init(tracer);
    enrol_threads(tracer);
    live_maps_check_code(&tracer->maps, false);
    take_rounds(tracer);
    read_late_threads(tracer);
    tracer->workspace->is_finished = true;
    roster_free(tracer);
}
