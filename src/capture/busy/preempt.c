#include "capture/busy/preempt.h"

#include "base/race_point.h"
#include "base/syscall_filter.h"
#include "capture/busy/sampler.h"
#include "capture/busy/ticks.h"
#include "capture/hold.h"
#include "capture/launch.h"
#include "capture/stray_signals.h"

#include <fcntl.h>

#define PATIENCE (20 * MILLISECOND)
#define CPU_TIMER (20 * MICROSECOND)
#define NAP (200 * MICROSECOND)
/* Under lazy preemption, from our waking to the thread's return to user mode. */
#define LAZY_DELAY (50 * MICROSECOND)
#define LAZY_WAKEUPS 3
#define MOST_LAST_LOOKS 6
#define COMPARED_SIZE KIB

/* What /proc/PID/schedstat has. */
struct turns {
    int64_t cpu_time;
    int64_t delay; /* spent waiting for a CPU */
    uint64_t count;
};

struct attempt {
    struct preemption wanted;
    struct tracer *tracer;
    unsigned cpu;
    int own_turns, their_turns; /* descriptors */
    struct turns own, theirs;   /* when we got the CPU */
    int64_t woke;
    int64_t switched; /* the same, by that CPU's clock */
    struct sample sample;
    bool succeeded;
    bool must_end; /* see hold_release_all */
};

static struct turns read_turns(int fd)
{
    char text[96] = "", *end = text;
    struct turns turns = {0};
    if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
        return turns;
    turns.cpu_time = strtoll(end, &end, 10);
    turns.delay = strtoll(end, &end, 10);
    turns.count = strtoull(end, &end, 10);
    return turns;
}

static bool is_queued_here(const struct attempt *attempt)
{
    struct proc_stat stat;
    return proc_read_stat(attempt->tracer->target->task_dir, attempt->wanted.tracee->thread->tid,
                          &stat) &&
           stat.state == 'R' && stat.cpu == attempt->cpu && sched_getcpu() == (int)attempt->cpu;
}

static bool has_stood_still(const struct attempt *attempt)
{
    return is_queued_here(attempt) && read_turns(attempt->own_turns).count == attempt->own.count &&
           read_turns(attempt->their_turns).count == attempt->theirs.count;
}

/*
 * Whether we have slept once since `before`, and got the CPU the moment that we were woken. The
 * kernel then counts no delay at all, unless it preempts lazily, in which case it always does.
 */
static bool woke_at_once(struct attempt *attempt, struct turns before)
{
    int *lazy_wakeups = &attempt->tracer->lazy_wakeups;
    attempt->woke = clock_now();
    attempt->own = read_turns(attempt->own_turns);
    attempt->switched = read_last_run(attempt->tracer->own_tasks, gettid());
    int64_t delay = attempt->own.delay - before.delay;
    if (attempt->own.count != before.count + 1 || delay > LAZY_DELAY || !attempt->switched)
        return false;
    // At real-time priority, no thread that a tick has interrupted gets back to its code first.
    if (attempt->wanted.trigger == BY_TICK && sched_getscheduler(0) == SCHED_FIFO)
        return true;
    *lazy_wakeups = !delay || *lazy_wakeups < 0 ? -1 : *lazy_wakeups + 1;
    return !delay || *lazy_wakeups >= LAZY_WAKEUPS;
}

/* The scheduler notes one time for the thread that leaves a CPU and the one that gets it. */
static bool gave_way(const struct attempt *attempt, const struct tracee *tracee)
{
    return read_last_run(attempt->tracer->target->task_dir, tracee->thread->tid) ==
           attempt->switched;
}

/* The order matters: the thread must not have run between the first reading and the last. */
static bool note_turns(struct attempt *attempt)
{
    const struct tracee *tracee = attempt->wanted.tracee;
    cleanup_close(&attempt->their_turns);
    attempt->their_turns =
        proc_open(attempt->tracer->target->task_dir, tracee->thread->tid, "schedstat");
    attempt->theirs = read_turns(attempt->their_turns);
    return attempt->theirs.count &&
           (attempt->wanted.trigger == BY_NAP || gave_way(attempt, tracee)) &&
           is_queued_here(attempt);
}

static bool stack_is_as_sampled(const struct attempt *attempt)
{
    const struct span *stack = &attempt->sample.stack;
    uint8_t now[COMPARED_SIZE];
    size_t size = MIN(stack->size, sizeof(now));
    return memory_read(&attempt->tracer->target->memory, stack->start, now, size) &&
           memcmp(now, stack->bytes, size) == 0;
}

static bool catch_by_sample(struct attempt *attempt, struct perf_event *sampler)
{
    struct turns before = read_turns(attempt->own_turns);
    sampler_await(sampler, clock_now() + PATIENCE);
    bool is_prompt = woke_at_once(attempt, before);
    bool has_sample = sampler_take(sampler, attempt->tracer->target->arch, &attempt->sample);
    attempt->wanted.tracee->gives_samples |= has_sample;
    return has_sample && is_prompt && !(attempt->wanted.stops && attempt->sample.in_kernel) &&
           note_turns(attempt) && stack_is_as_sampled(attempt);
}

static bool all_others_sleep(const struct attempt *attempt)
{
    struct proc_syscall call;
    EACH_TRACEE (other, attempt->tracer)
        if (other != attempt->wanted.tracee &&
            proc_read_syscall(attempt->tracer->target->task_dir, other->thread->tid, &call) &&
            call.running)
            return false;
    return true;
}

/*
 * Any thread of the process may fire the timer, even for a tick that it met long ago. One that has
 * done so either runs still, or has added to the process's time as it left its CPU.
 */
static bool catch_by_cpu_timer(struct attempt *attempt)
{
    const struct target *target = attempt->tracer->target;
    clockid_t process;
    AUTO_CLOSE int theirs =
        proc_open(target->task_dir, attempt->wanted.tracee->thread->tid, "schedstat");
    if (clock_getcpuclockid(target->identity.pid, &process) != 0)
        return false;
    int64_t others = clock_read(process);
    others -= read_turns(theirs).cpu_time;
    struct turns before = read_turns(attempt->own_turns);
    struct timespec duration = to_timespec(CPU_TIMER);
    if (clock_nanosleep(process, 0, &duration, NULL) != 0 || !woke_at_once(attempt, before) ||
        !note_turns(attempt))
        return false;
    bool was_alone =
        all_others_sleep(attempt) && clock_read(process) - attempt->theirs.cpu_time == others;
    attempt->wanted.tracee->has_busy_siblings = !was_alone;
    return was_alone;
}

static bool catch_by_tick(struct attempt *attempt)
{
    struct tracer *tracer = attempt->tracer;
    struct tick_watch watch;
    if (!tick_watch_arm(&watch, attempt->cpu, tracer->tick_period))
        return false;
    struct turns before = read_turns(attempt->own_turns);
    if (!tick_watch_await(&watch) || !woke_at_once(attempt, before) ||
        attempt->woke - watch.tick > tracer->tick_period / 4 || !tick_watch_saw_user_mode(&watch))
        return false;
    EACH_TRACEE (tracee, tracer) {
        bool is_wanted = tracee == attempt->wanted.tracee ||
                         (tracee->role == ROLE_RUNNING && tracee->is_free_to_trace);
        if (is_wanted && gave_way(attempt, tracee)) {
            attempt->wanted.tracee = tracee;
            return note_turns(attempt);
        }
    }
    return false;
}

static bool catch_by_nap(struct attempt *attempt)
{
    clock_sleep(NAP);
    attempt->woke = clock_now();
    attempt->own = read_turns(attempt->own_turns);
    return note_turns(attempt);
}

/* Nothing holds it but that we have its CPU, so the reading counts only if we kept that. */
static bool read_untraced(struct attempt *attempt)
{
    struct tracer *tracer = attempt->tracer;
    struct tracee *tracee = attempt->wanted.tracee;
    struct thread *thread = tracee->thread;
    size_t logged = tracer->workspace->log_count;
    if (attempt->wanted.trigger == BY_SAMPLE) {
        thread->registers = attempt->sample.registers;
        thread->capture = CAPTURE_SAMPLED;
        recover_thread_pointer(&tracer->stacks, thread);
    }
    hold_copy(tracer, &tracee, 1, attempt->wanted.is_instant);
    bool is_true = has_stood_still(attempt);
    hold_count(tracer, clock_now() - attempt->woke, true);
    if (is_true) {
        tracee->role = ROLE_DONE;
    } else {
        tracer->workspace->log_count = logged;
        tracee_forget_reading(tracee);
    }
    return is_true;
}

static bool is_in_same_call(const struct tracer *tracer, const struct tracee *sleeper)
{
    struct proc_syscall now;
    return proc_read_syscall(tracer->target->task_dir, sleeper->thread->tid, &now) &&
           !now.running && now.syscall.number == sleeper->thread->syscall.number &&
           now.pc == sleeper->thread->registers.pc;
}

/*
 * Without real-time priority we may lose the CPU as any call returns, the last look included, and
 * the thread would then be anywhere. So that look must have been as quick as the others, and
 * nothing may come between it and the interrupt, not even a page fault.
 */
static bool interrupt_if_still(const struct attempt *attempt)
{
    race_point("seized");
    struct thread nobody = {0};
    tracee_interrupt(&(struct tracee){.thread = &nobody});
    if (!has_stood_still(attempt))
        return false;
    for (int64_t look = 0, quickest = INT64_MAX; look < MOST_LAST_LOOKS; look++) {
        int64_t began = clock_now();
        if (read_turns(attempt->their_turns).count != attempt->theirs.count)
            return false;
        int64_t taken = clock_now() - began;
        if (look > 1 && taken / 2 <= quickest) {
            tracee_interrupt(attempt->wanted.tracee);
            return true;
        }
        quickest = MIN(quickest, taken);
    }
    return false;
}

/* A thread that is seized and not interrupted runs on, and is freed when this thread ends. */
static bool stop_and_read(struct attempt *attempt, struct tracees *held)
{
    struct tracer *tracer = attempt->tracer;
    struct tracee *tracee = attempt->wanted.tracee;
    bool is_shielded = true;
    VECTOR_EACH (shield, &held->list) {
        is_shielded =
            is_shielded && hold_seize(tracer, *shield) && is_in_same_call(tracer, *shield);
        if (is_shielded)
            tracee_interrupt(*shield);
    }
    if (is_shielded && hold_seize(tracer, tracee) && interrupt_if_still(attempt))
        tracee->held_since = attempt->woke;
    vector_push(&held->list, tracee);
    tracer_set_tick(TRACER_TICK);
    VECTOR_EACH (each, &held->list)
        tracee_await_stop(*each, tracer->target, tracer->deadline);
    bool has_stopped = tracee->hold == HOLD_STOPPED;
    hold_copy_stopped(tracer, held, has_stopped && attempt->wanted.is_instant);
    attempt->must_end = !hold_release_all(tracer, held);
    return has_stopped;
}

static bool pin_to(unsigned cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return optional_syscall(SYS_sched_setaffinity, 0, sizeof(only), &only) == 0;
}

static void try_once(struct tracer *tracer, void *argument)
{
    struct attempt *attempt = argument;
    struct tracee *tracee = attempt->wanted.tracee;
    enum trigger trigger = attempt->wanted.trigger;
    struct perf_event sampler = {0};
    AUTO_OWNER(struct tracees, list) held = {0};
    if (attempt->wanted.stops)
        find_shields(tracer, tracee, &held);
    tracer_set_tick(2 * PATIENCE);
    attempt->own_turns = proc_open(tracer->own_tasks, gettid(), "schedstat");
    if (trigger == BY_SAMPLE && !sampler_open(&sampler, tracer->target->arch, tracee->thread->tid))
        return;
    tracee->is_out_of_reach = !pin_to(attempt->cpu);
    bool is_caught =
        !tracee->is_out_of_reach && (trigger == BY_SAMPLE      ? catch_by_sample(attempt, &sampler)
                                     : trigger == BY_CPU_TIMER ? catch_by_cpu_timer(attempt)
                                     : trigger == BY_TICK      ? catch_by_tick(attempt)
                                                               : catch_by_nap(attempt));
    if (attempt->wanted.tracee != tracee)
        held.list.count = 0;
    if (is_caught)
        attempt->succeeded =
            attempt->wanted.stops ? stop_and_read(attempt, &held) : read_untraced(attempt);
    if (!attempt->must_end)
        tracer_yield_cpu(tracer);
    perf_event_close(&sampler);
}

bool preempt(struct tracer *tracer, struct preemption preemption)
{
    struct attempt attempt = {preemption, tracer, preemption.tracee->cpu, -1, -1};
    hold_prepare(tracer, 1, preemption.is_instant);
    tracer_run_helper(tracer, try_once, &attempt);
    cleanup_close(&attempt.own_turns);
    cleanup_close(&attempt.their_turns);
    return attempt.succeeded;
}
