#include "capture/rounds.h"

#include "capture/busy/running.h"
#include "capture/in_place.h"
#include "capture/roster.h"
#include "capture/runtime_copy.h"
#include "capture/stop_all.h"
#include "capture/syscall_rules.h"

#define MOST_ROUNDS 4
/* Without a runtime, the one instant is worth only this much more. */
#define CHEAP_ROUND (2 * MILLISECOND)
#define MOST_LATE_PASSES 3
/* The same while every thread ends before it can be read. */
#define MOST_FRUITLESS_PASSES 1000

static void copy_futex_windows(struct tracer *tracer)
{
    AUTO_VECTOR(struct address_range) windows = {0};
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
    tracer->sleep_clock = sleep_clock_for(&cpus);
}

/* Once the threads are listed. */
static void look_around(struct tracer *tracer)
{
    struct proc_status status = {0};
    set_sleep_clock(tracer);
    proc_read_status(tracer->target->task_dir, tracer->target->live_tid, &status);
    note_other_debugger(tracer, &status);
    tracer->workspace->dumping_core = status.dumping_core;
}

static void enrol_threads(struct tracer *tracer)
{
    roster_add_first_threads(tracer);
    look_around(tracer);
    tracer->may_stop &= !tracer->workspace->dumping_core;
    if (tracer->may_stop && tracer->request->options->stop == STOP_ALL)
        choose_all_threads(tracer);
    else if (tracer->may_stop && tracer->request->copy_more)
        choose_halted_threads(tracer);
}

static bool has_role(const struct tracer *tracer, enum tracee_role role)
{
    EACH_TRACEE (tracee, tracer)
        if (tracee->role == role)
            return true;
    return false;
}

static void hold_and_copy(struct tracer *tracer)
{
    bool is_chosen = has_role(tracer, ROLE_HOLD) || has_role(tracer, ROLE_STOP);
    if (any_thread_runs(tracer) && !is_chosen) {
        copy_runtimes_ahead(tracer);
        if (hold_for_instant(tracer))
            return;
    }
    // With nobody to wait for it, the copy may take its time.
    tracer->workspace->copied_ahead = false;
    stop_chosen_threads(tracer);
}

/* Returns whether another round could do better: all threads were read, but not at one instant. */
static bool take_instant(struct tracer *tracer)
{
    struct workspace *workspace = tracer->workspace;
    workspace->round++;
    tracer->has_copied = false;
    read_sleepers(tracer);
    hold_and_copy(tracer);
    tracer->recorder.round = workspace->round;
    copy_futex_windows(tracer);
    tracer->recorder.round = EVERY_ROUND;

    bool any_left = has_role(tracer, ROLE_RUNNING), all_stayed = recheck_sleepers(tracer);
    workspace->same_program = target_is_same_program(tracer->target);
    return (roster_add_new_threads(tracer) || !all_stayed) && !any_left;
}

static bool is_worth_another_round(const struct tracer *tracer, int64_t began)
{
    const struct workspace *workspace = tracer->workspace;
    const struct capture_request *request = tracer->request;
    // Only parked tasks gain enough by it to hold a thread again.
    if (workspace->copied_ahead || (workspace->pause.stops && !request->has_parked_tasks))
        return false;
    int64_t now = clock_now(), cost = now - began;
    return workspace->round < MOST_ROUNDS && workspace->same_program &&
           workspace->runtimes_copied && request->options->stop != STOP_ALL &&
           cost < (request->copy_more ? request->options->max_pause / 10 : CHEAP_ROUND) &&
           now + 3 * cost < tracer->deadline;
}

static void take_rounds(struct tracer *tracer)
{
    for (int64_t began = clock_now(); take_instant(tracer) && is_worth_another_round(tracer, began);
         began = clock_now())
        EACH_TRACEE (tracee, tracer)
            if (tracee->role == ROLE_DONE)
                tracee_forget_reading(tracee);
}

/* Makes running threads of all that are still to be read, and counts them. */
static size_t count_unread(struct tracer *tracer, bool *any_read)
{
    size_t unread = 0;
    EACH_TRACEE (tracee, tracer) {
        const struct thread *thread = tracee->thread;
        bool is_new = tracee->role == ROLE_ASLEEP && thread->capture != CAPTURE_IN_PLACE;
        // The maps no longer have some code that it may have been in.
        bool is_outdated = thread_has_registers(thread) &&
                           !(thread->consistent && thread->capture == CAPTURE_IN_PLACE) &&
                           tracee->code_epoch != tracer->maps.code_epoch;
        if (is_new || is_outdated)
            tracee_forget_reading(tracee);
        unread += tracee->role == ROLE_RUNNING;
        *any_read |= tracee->role == ROLE_ASLEEP || tracee->role == ROLE_DONE;
    }
    return unread;
}

/* Those that woke or began after the instant get a later stack. */
static void read_late_threads(struct tracer *tracer)
{
    for (int pass = 0; target_is_same_program(tracer->target); pass++) {
        bool any_read = false;
        size_t unread = count_unread(tracer, &any_read);
        if (any_read ? !unread || pass >= MOST_LATE_PASSES
                     : pass >= MOST_FRUITLESS_PASSES || deadline_passed(tracer->deadline))
            return;
        if (unread) {
            index_runtime_threads(tracer);
            read_running_threads(tracer);
        } else {
            roster_add_new_threads(tracer);
        }
    }
}

void read_all_threads(struct tracer *tracer)
{
    roster_init(tracer);
    enrol_threads(tracer);
    live_maps_check_code(&tracer->maps);
    take_rounds(tracer);
    read_late_threads(tracer);
    tracer->workspace->is_finished = true;
    roster_free(tracer);
}

void read_threads_at_rest(struct tracer *tracer)
{
    roster_init(tracer);
    if (roster_add_sleepers(tracer)) {
        look_around(tracer);
        live_maps_check_code(&tracer->maps);
        tracer->workspace->is_finished = !tracer->workspace->dumping_core &&
                                         !tracer->tracees->unstoppable && !take_instant(tracer) &&
                                         !tracer->workspace->threads_missed;
    }
    roster_free(tracer);
}
