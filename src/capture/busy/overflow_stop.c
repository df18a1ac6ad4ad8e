#include "capture/busy/overflow_stop.h"

#include "base/file.h"
#include "base/race_point.h"
#include "capture/busy/perf_event.h"
#include "capture/hold.h"
#include "capture/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define MOST_THREADS 256
#define SPARE_DESCRIPTORS 8

#define MASK_PATIENCE (20 * MILLISECOND)
#define MASK_NAP (200 * MICROSECOND)
/* For the first thread to stop, and from then on for all others. */
#define PATIENCE (3 * MILLISECOND)
#define PATIENCE_OF_THE_HELD (800 * MICROSECOND)
/* For a thread that has been sent its signal, and has it blocked for the moment. */
#define PATIENCE_FOR_SIGNAL (20 * MILLISECOND)
/* One on another CPU stops within this, sooner than we could be woken. */
#define SPIN_TIME (150 * MICROSECOND)
#define NAP (10 * MICROSECOND)

static int signal_to_spare(const struct tracer *tracer, const struct proc_status *status)
{
    static const int ignored_by_default[] = {SIGURG, SIGWINCH};
    static const int often_ignored[] = {SIGPIPE, SIGXFSZ, SIGHUP, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < ARRAY_SIZE(ignored_by_default); i++)
        if (!((status->blocked_signals | status->caught_signals) &
              SIGNAL_BIT(ignored_by_default[i])))
            return ignored_by_default[i];
    for (size_t i = 0; i < ARRAY_SIZE(often_ignored); i++)
        if (status->ignored_signals & ~status->blocked_signals & SIGNAL_BIT(often_ignored[i]))
            return often_ignored[i];
    int spare = tracer->request->spare_signal;
    return spare && !(status->blocked_signals & SIGNAL_BIT(spare)) ? spare : 0;
}

struct mask_reading {
    bool has_begun, is_true;
    uint64_t sleeps, cpu_time;
};

/*
 * A thread that has been woken from sigwait shows those signals as unblocked until it gets a CPU,
 * and would then take ours for news. So it must be on one, or have had one since it last slept.
 */
static void read_mask(struct tracer *tracer, struct tracee *tracee, struct mask_reading *reading)
{
    struct thread_counters counters = {0};
    struct proc_status status;
    proc_read_counters(tracer->target->task_dir, tracee->thread->tid, &counters);
    bool exists = proc_read_status(tracer->target->task_dir, tracee->thread->tid, &status);
    int number = exists ? signal_to_spare(tracer, &status) : 0;
    bool goes_on = reading->has_begun && exists && reading->sleeps == status.sleeps;
    reading->is_true = !number || counters.switches == status.switches + 1 ||
                       (goes_on && counters.cpu_ns != reading->cpu_time);
    tracee->stop_signal = reading->is_true ? number : 0;
    if (!goes_on && !reading->is_true) {
        proc_read_counters(tracer->target->task_dir, tracee->thread->tid, &counters);
        *reading = (struct mask_reading){true, false, status.sleeps, counters.cpu_ns};
    }
    tracee->has_no_signal = !number;
}

void choose_stop_signals(struct tracer *tracer, const struct tracees *threads)
{
    AUTO_FREE(struct mask_reading) readings = xcalloc(threads->list.count + 1, sizeof(*readings));
    for (int64_t deadline = clock_now() + MASK_PATIENCE;; clock_sleep(MASK_NAP)) {
        bool all_true = true;
        for (size_t i = 0; i < threads->list.count; i++) {
            if (!readings[i].is_true)
                read_mask(tracer, threads->list.items[i], &readings[i]);
            all_true &= readings[i].is_true;
        }
        if (all_true || deadline_passed(deadline))
            return;
    }
}

struct trap {
    struct tracee *tracee;
    struct perf_event timer;
    int64_t sprung; /* when it first overflowed, or 0 */
};

struct stop {
    struct tracer *tracer;
    VECTOR(struct trap) traps; /* the leader's, if it has one, is last */
    bool is_instant;
    int64_t first_stop; /* or 0 */
    bool succeeded;
};

static void add_trap(struct stop *stop, struct tracee *tracee)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = PERF_PERIOD,
        .sample_type = PERF_SAMPLE_TIME,
        .exclude_kernel = true,
        .exclude_hv = true,
        .exclude_guest = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    struct trap trap = {tracee};
    struct f_owner_ex owner = {F_OWNER_TID, tracee->thread->tid};
    if (perf_event_open(&trap.timer, attributes, owner.pid, 0) &&
        fcntl(trap.timer.fd, F_SETOWN_EX, &owner) == 0 &&
        fcntl(trap.timer.fd, F_SETSIG, tracee->stop_signal) == 0 &&
        fcntl(trap.timer.fd, F_SETFL, O_ASYNC) == 0) {
        vector_push(&stop->traps, trap);
        return;
    }
    perf_event_close(&trap.timer);
    tracee->has_no_signal = !stop->traps.count;
}

static void set_traps(struct stop *stop, struct trap *traps, size_t count)
{
    for (struct trap *trap = traps; trap < traps + count; trap++)
        if (hold_seize(stop->tracer, trap->tracee))
            trap->tracee->hold = HOLD_REQUESTED;
    for (struct trap *trap = traps; trap < traps + count; trap++) {
        trap->tracee->held_since = clock_now();
        if (trap->tracee->hold == HOLD_REQUESTED)
            perf_event_switch(&trap->timer, true);
    }
}

static bool is_set(const struct trap *trap)
{
    return trap->tracee->hold == HOLD_REQUESTED;
}

static void look_at(struct stop *stop, struct trap *trap)
{
    struct tracee *tracee = trap->tracee;
    struct {
        struct perf_event_header header;
        int64_t time;
    } overflow;
    int64_t now = clock_now();
    if (!is_set(trap))
        return;
    bool has_stopped = tracee_await_stop(tracee, stop->tracer->target, 0);
    if (!trap->sprung &&
        perf_event_take(&trap->timer, PERF_RECORD_SAMPLE, &overflow, sizeof(overflow)))
        trap->sprung = MAX(MIN(overflow.time, clock_now()), tracee->held_since);
    // It has been held since its overflow, or else since we last saw it run.
    tracee->held_since = has_stopped ? MAX(trap->sprung, tracee->held_since) : now;
    if (!has_stopped)
        return;
    stop->first_stop = stop->first_stop ?: tracee->held_since;
    // A runtime's own signal may have merged with ours, so that one is passed on.
    if (tracee->pending_signal == tracee->stop_signal &&
        tracee->stop_signal != stop->tracer->request->spare_signal)
        tracee->pending_signal = 0;
}

/* Returns whether all have stopped. */
static bool await_stops(struct stop *stop, struct trap *traps, size_t count)
{
    struct pollfd timers[MOST_THREADS];
    for (int64_t began = clock_now();;) {
        size_t waiting = 0;
        bool is_due = false, needs_our_cpu = false;
        for (struct trap *trap = traps; trap < traps + count; trap++) {
            look_at(stop, trap);
            if (is_set(trap))
                timers[waiting++] = (struct pollfd){trap->timer.fd, POLLIN};
            is_due |= is_set(trap) && trap->sprung;
            needs_our_cpu |= is_set(trap) && (int)trap->tracee->cpu == sched_getcpu();
        }
        int64_t end = stop->first_stop ? stop->first_stop + PATIENCE_OF_THE_HELD : began + PATIENCE;
        int64_t left = MIN(end, stop->tracer->deadline) - clock_now();
        if (!waiting || left <= 0)
            return !waiting;
        if (!needs_our_cpu && !deadline_passed(began + SPIN_TIME))
            continue;
        // A signal of the program's own stops a thread too, and does not wake us.
        struct timespec timeout = to_timespec(MIN(left, is_due ? NAP : 20 * NAP));
        ppoll(timers, waiting, &timeout, NULL);
    }
}

/* False if the leader is still traced, in which case the others are still held. */
static bool read_stopped(struct stop *stop, bool is_instant)
{
    AUTO_OWNER(struct tracees, list) held = {0};
    size_t stopped = 0;
    VECTOR_EACH (trap, &stop->traps) {
        stopped += trap->tracee->hold == HOLD_STOPPED;
        if (trap->tracee->hold == HOLD_STOPPED || (trap->tracee->is_leader && is_set(trap)))
            vector_push(&held.list, trap->tracee);
    }
    if (stopped)
        hold_copy_stopped(stop->tracer, &held, is_instant);
    stop->succeeded |= stopped && is_instant == stop->is_instant;
    return hold_release_all(stop->tracer, &held);
}

/* Whether a thread has been sent its signal, and has yet to stop for it. */
static bool any_is_due(struct stop *stop)
{
    bool is_due = false;
    VECTOR_EACH (trap, &stop->traps) {
        look_at(stop, trap);
        is_due |= is_set(trap) && trap->sprung;
    }
    return is_due;
}

static void stop_and_read(struct tracer *tracer, void *argument)
{
    struct stop *stop = argument;
    struct trap *last = vector_last(&stop->traps);
    // A stray signal to the leader would go to one of the others, unless they are held by then.
    size_t others = stop->traps.count - last->tracee->is_leader;
    set_traps(stop, stop->traps.items, others);
    bool traces_leader = await_stops(stop, stop->traps.items, others) && last->tracee->is_leader;
    if (traces_leader) {
        set_traps(stop, last, 1);
        await_stops(stop, last, 1);
    }
    VECTOR_EACH (trap, &stop->traps)
        perf_event_switch(&trap->timer, false);

    // A signal that is left pending could later end a call that unblocks it, with nobody to mend
    // that.
    int64_t deadline = MIN(clock_now() + PATIENCE_FOR_SIGNAL, tracer->deadline);
    while (traces_leader && any_is_due(stop) && !deadline_passed(deadline))
        clock_sleep(NAP);
    if (!read_stopped(stop, stop->is_instant)) {
        race_point("leader_missed");
        return;
    }
    tracer_yield_cpu(tracer);
    for (bool is_due = true; is_due;) {
        is_due = any_is_due(stop) && !deadline_passed(deadline);
        read_stopped(stop, false);
        if (is_due)
            clock_sleep(10 * NAP);
    }
}

bool stop_by_overflow(struct tracer *tracer, const struct tracees *threads, bool is_instant)
{
    struct stop stop = {tracer, .is_instant = is_instant};
    size_t room = file_free_descriptors(MIN(threads->list.count, MOST_THREADS) + SPARE_DESCRIPTORS);
    room -= MIN(room, SPARE_DESCRIPTORS);
    for (int leaders = 0; leaders <= 1; leaders++)
        VECTOR_EACH (tracee, &threads->list)
            if ((*tracee)->stop_signal && (*tracee)->is_leader == leaders &&
                stop.traps.count < room)
                add_trap(&stop, *tracee);
    if (stop.traps.count) {
        hold_prepare(tracer, stop.traps.count, is_instant);
        tracer_run_helper(tracer, stop_and_read, &stop);
    }
    VECTOR_EACH (trap, &stop.traps)
        perf_event_close(&trap->timer);
    vector_free(&stop.traps);
    return stop.succeeded;
}
