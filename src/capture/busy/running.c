#include "capture/busy/running.h"

#include "capture/busy/outer_stack.h"
#include "capture/busy/overflow_stop.h"
#include "capture/busy/preempt.h"
#include "capture/busy/sampler.h"
#include "capture/busy/ticks.h"
#include "capture/in_place.h"
#include "capture/launch.h"
#include "capture/stray_signals.h"
#include "target/kernel_bugs.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A thread that the scheduler starves is awaited for this long since the last news of any. */
#define PATIENCE (2 * SECOND)
/* How long a thread gets to fall asleep if there is no other way to read it. */
#define DOZE_OFF_TIME (5 * MILLISECOND)
/* The one instant is worth this much waiting to parked tasks, and to threads alone this much. */
#define PATIENCE_FOR_TASKS (250 * MILLISECOND)
#define PATIENCE_FOR_THREADS (30 * MILLISECOND)
/* The timer's proof looks at every other thread, while this one is held. */
#define MANY_THREADS 100
#define NAP (100 * MICROSECOND)
#define SAMPLE_PATIENCE (20 * MILLISECOND)

/* A try counts only if the thread had a CPU meanwhile. The last two need a tick's luck. */
static const unsigned most_tries[WAY_COUNT] = {
    [WAY_OVERFLOW] = 2, [WAY_PREEMPT_BY_SAMPLE] = 12, [WAY_SAMPLE] = 6,
    [WAY_NAP] = 12,     [WAY_CPU_TIMER] = 50,         [WAY_TICK] = 250,
};

static bool has_tries(const struct tracee *tracee, enum way way)
{
    return tracee->tries[way] < most_tries[way];
}

/*
 * A thread that calls exec under an unprivileged tracer does not get a set-uid program's privilege.
 * Any stop may leave it traced and running for a moment, if we lose our CPU.
 */
static bool could_lose_privilege(const struct target *target)
{
    struct statx program;
    return geteuid() != 0 &&
           (statx(target->memory_dir, "exe", AT_STATX_DONT_SYNC, STATX_MODE, &program) != 0 ||
            program.stx_mode & (S_ISUID | S_ISGID));
}

/* What is the same for all threads, at one pass over them. */
struct pass {
    struct tracer *tracer;
    struct tracees runners;
    bool is_instant;
    bool is_last_resort; /* no way that gives registers is left for any thread */
    bool needs_a_stop;   /* the copy is too long to rely on keeping a CPU */
    bool may_stop;
    uint32_t ignored;
};

static bool may_trace(const struct pass *pass, const struct tracee *tracee)
{
    return pass->may_stop && !tracee->unstoppable && !tracee->runs_a_guest;
}

static bool may_preempt(const struct tracee *tracee)
{
    return !tracee->is_real_time && !tracee->is_out_of_reach;
}

/*
 * It runs on while it is traced, so an ignored signal could end a call of its own. Those that this
 * is likely for are preempted.
 */
static bool may_stop_by_overflow(const struct pass *pass, struct tracee *tracee)
{
    struct tracer *tracer = pass->tracer;
    if (!tracer->may_sample || !may_trace(pass, tracee) || tracee->has_no_signal ||
        !has_tries(tracee, WAY_OVERFLOW) || kernel_has_bug(BUG_LATE_OVERFLOW_SIGNAL))
        return false;
    if (!tracee->is_leader)
        return tracee->is_free_to_trace;
    bool is_alone = pass->runners.list.count == 1;
    if (is_alone && may_preempt(tracee) && has_tries(tracee, WAY_PREEMPT_BY_SAMPLE) &&
        !pass->needs_a_stop)
        return false;
    return !hears_from_children(tracer->target, tracee, pass->ignored);
}

static bool try_overflow_stop(struct pass *pass)
{
    struct tracer *tracer = pass->tracer;
    AUTO_OWNER(struct tracees, list) chosen = {0}, shields = {0};
    VECTOR_EACH (tracee, &pass->runners.list)
        if (may_stop_by_overflow(pass, *tracee))
            vector_push(&chosen.list, *tracee);
    choose_stop_signals(tracer, &chosen);
    VECTOR_EACH (tracee, &chosen.list) {
        (*tracee)->role = (*tracee)->stop_signal ? ROLE_STOP : ROLE_RUNNING;
        (*tracee)->last_way = WAY_OVERFLOW;
    }
    VECTOR_EACH (tracee, &chosen.list) {
        if ((*tracee)->is_leader &&
            (!find_shields(tracer, *tracee, &shields) || shields.list.count)) {
            (*tracee)->stop_signal = 0;
            (*tracee)->tries[WAY_OVERFLOW] = most_tries[WAY_OVERFLOW];
        }
    }
    VECTOR_EACH (tracee, &chosen.list)
        (*tracee)->role = ROLE_RUNNING;
    return chosen.list.count && stop_by_overflow(tracer, &chosen, pass->is_instant);
}

static bool may_stop_when_preempted(const struct pass *pass, const struct tracee *tracee)
{
    AUTO_OWNER(struct tracees, list) shields = {0};
    return may_trace(pass, tracee) && may_preempt(tracee) &&
           find_shields(pass->tracer, tracee, &shields);
}

static void learn_ticks(struct tracer *tracer, UNUSED void *unused)
{
    tracer->tick_period = tick_period() ?: -1;
}

static bool knows_ticks(struct tracer *tracer)
{
    if (!tracer->tick_period)
        tracer_run_helper(tracer, learn_ticks, NULL);
    return tracer->tick_period > 0;
}

/* The ways that take one thread at a time. WAY_COUNT if none is left. */
static enum way choose_way(const struct pass *pass, const struct tracee *tracee)
{
    struct tracer *tracer = pass->tracer;
    if (tracer->may_sample && may_preempt(tracee) && has_tries(tracee, WAY_PREEMPT_BY_SAMPLE) &&
        (tracee->gives_samples || !tracee->tries[WAY_PREEMPT_BY_SAMPLE]))
        return WAY_PREEMPT_BY_SAMPLE;
    // A mere sample has no script frames.
    if ((!tracee->gives_samples || tracer->request->has_own_frames) &&
        may_stop_when_preempted(pass, tracee)) {
        bool may_use_timer =
            has_tries(tracee, WAY_CPU_TIMER) && !kernel_has_bug(BUG_CPU_TIMERS_IN_TICK);
        // Siblings that were busy may have come to rest, so the timer still gets a try now and
        // then.
        bool prefers_tick = tracer->workspace->thread_count > MANY_THREADS ||
                            (tracee->has_busy_siblings &&
                             tracee->tries[WAY_TICK] < 8 * tracee->tries[WAY_CPU_TIMER]);
        if ((!may_use_timer || prefers_tick) && has_tries(tracee, WAY_TICK) && knows_ticks(tracer))
            return WAY_TICK;
        if (may_use_timer)
            return WAY_CPU_TIMER;
    }
    if (pass->is_instant)
        return WAY_COUNT;
    if (tracer->may_sample && has_tries(tracee, WAY_SAMPLE))
        return WAY_SAMPLE;
    return pass->is_last_resort && tracer->request->has_own_frames && may_preempt(tracee) &&
                   has_tries(tracee, WAY_NAP)
               ? WAY_NAP
               : WAY_COUNT;
}

static bool try_way(const struct pass *pass, struct tracee *tracee, enum way way)
{
    struct preemption preemption = {tracee, .stops = true, .is_instant = pass->is_instant};
    tracee->last_way = way;
    switch (way) {
    case WAY_PREEMPT_BY_SAMPLE:
        preemption.trigger = BY_SAMPLE;
        preemption.stops = pass->needs_a_stop && may_stop_when_preempted(pass, tracee);
        break;
    case WAY_CPU_TIMER:
        preemption.trigger = BY_CPU_TIMER;
        break;
    case WAY_TICK:
        preemption.trigger = BY_TICK;
        break;
    case WAY_NAP:
        preemption.trigger = BY_NAP;
        preemption.stops = false;
        break;
    default:
        return read_by_sample(pass->tracer, tracee, clock_now() + SAMPLE_PATIENCE);
    }
    return preempt(pass->tracer, preemption);
}

/* Counts its last try, and brings up to date where it runs. False if it no longer does. */
static bool still_runs(const struct pass *pass, struct tracee *tracee)
{
    struct tracer *tracer = pass->tracer;
    uint64_t cpu_time = tracee->counters.cpu_ns;
    if (tracee->role != ROLE_RUNNING || catch_asleep(tracer, tracee) ||
        tracee->role != ROLE_RUNNING || !tracee_read_state(tracee, tracer->target))
        return false;
    if (tracee->last_way != WAY_COUNT && (!cpu_time || tracee->counters.cpu_ns != cpu_time))
        tracee->tries[tracee->last_way]++;
    tracee->last_way = WAY_COUNT;
    tracee->is_free_to_trace =
        may_trace(pass, tracee) && !receives_signals(tracer->target, tracee, pass->ignored);
    // Where the kernel shows no calls, a sleeper cannot be read at all.
    if (tracer->hides_sleepers && tracee->thread->state != THREAD_RUNNING)
        tracee->role = ROLE_DONE;
    else
        tracee->thread->state = THREAD_RUNNING;
    return tracee->role == ROLE_RUNNING;
}

static void list_runners(struct pass *pass)
{
    pass->runners.list.count = 0;
    EACH_TRACEE (tracee, pass->tracer)
        if (tracee->role == ROLE_RUNNING && still_runs(pass, tracee))
            vector_push(&pass->runners.list, tracee);
}

enum outcome { NOTHING_LEFT_TO_TRY, MISSED, READ };

static enum outcome try_each(struct pass *pass, int64_t deadline)
{
    if (try_overflow_stop(pass))
        return READ;
    enum outcome outcome = NOTHING_LEFT_TO_TRY;
    VECTOR_EACH (each, &pass->runners.list) {
        struct tracee *tracee = *each;
        if (tracee->last_way == WAY_OVERFLOW)
            outcome = MAX(outcome, MISSED);
        if (deadline_passed(deadline) || (outcome == READ && pass->is_instant))
            break;
        if (!still_runs(pass, tracee) || may_stop_by_overflow(pass, tracee))
            continue;
        enum way way = choose_way(pass, tracee);
        if (way != WAY_COUNT)
            outcome = try_way(pass, tracee, way) ? READ : MAX(outcome, MISSED);
    }
    return outcome;
}

static void learn_means(struct tracer *tracer)
{
    if (tracer->knows_means)
        return;
    tracer->knows_means = true;
    tracer->hides_sleepers =
        proc_hides_syscalls(tracer->target->task_dir, tracer->target->live_tid);
    tracer->may_sample = tracer->may_sample && perf_is_allowed(0);
}

/* Returns whether it has taken the instant. */
static bool pursue(struct tracer *tracer, bool is_instant)
{
    struct pass pass = {tracer, .is_instant = is_instant,
                        .needs_a_stop = is_instant && tracer->request->copies_all_in_stop,
                        .may_stop = tracer->may_stop && !could_lose_privilege(tracer->target),
                        .ignored = ignored_signals(tracer->target)};
    learn_means(tracer);
    int64_t began = clock_now(), last_news = began, end = began + (tracer->deadline - began) / 2;
    int64_t patience = !is_instant                         ? PATIENCE
                       : tracer->request->has_parked_tasks ? PATIENCE_FOR_TASKS
                                                           : PATIENCE_FOR_THREADS;
    enum outcome outcome = MISSED;
    for (size_t left = SIZE_MAX; !(is_instant && outcome == READ);) {
        list_runners(&pass);
        last_news = pass.runners.list.count < left ? clock_now() : last_news;
        left = pass.runners.list.count;
        int64_t deadline = MIN(last_news + patience, end);
        if (!left || deadline_passed(deadline))
            break;
        outcome = try_each(&pass, deadline);
        if (outcome == NOTHING_LEFT_TO_TRY &&
            (is_instant || deadline_passed(began + DOZE_OFF_TIME))) {
            if (is_instant || pass.is_last_resort)
                break;
            pass.is_last_resort = true;
        }
        if (outcome != READ)
            clock_sleep(NAP);
    }
    vector_free(&pass.runners.list);
    return is_instant && outcome == READ;
}

/* Then it has most likely just been woken, and waits for the CPU that we are on. */
static bool takes_short_turns(const struct tracee *tracee)
{
    return tracee->counters.cpu_ns && tracee->counters.cpu_ns / NAP < tracee->counters.switches;
}

bool any_thread_runs(struct tracer *tracer)
{
    for (bool has_napped = false;; has_napped = true) {
        bool any_runs = false, all_will_sleep = true;
        EACH_TRACEE (tracee, tracer) {
            if (tracee->role != ROLE_RUNNING || catch_asleep(tracer, tracee) ||
                tracee->role != ROLE_RUNNING)
                continue;
            any_runs = true;
            all_will_sleep &= takes_short_turns(tracee);
        }
        if (!any_runs || !all_will_sleep || has_napped)
            return any_runs;
        clock_sleep(NAP);
    }
}

bool hold_for_instant(struct tracer *tracer)
{
    return pursue(tracer, true);
}

void read_running_threads(struct tracer *tracer)
{
    if (any_thread_runs(tracer))
        pursue(tracer, false);
    AUTO_OWNER(struct tracees, list) missed = {0};
    EACH_TRACEE (tracee, tracer) {
        if (tracee->role != ROLE_RUNNING)
            continue;
        tracee->role = ROLE_DONE;
        vector_push(&missed.list, tracee);
    }
    // An interpreter's outer frames are its own, and say nothing of the script.
    if (!tracer->request->has_own_frames)
        copy_outer_stacks(tracer, &missed);
}
