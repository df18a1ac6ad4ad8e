#include "capture/launch.h"
#include "base/guard.h"
#include "base/syscall_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define TICK_SIGNAL (SIGRTMIN + 5)
/* A slice that is shorter than the usual one lets us preempt, from Linux 6.12 on. */
#define SHORT_SLICE (600 * MICROSECOND)
/* After this a helper may leave the CPU that it has pinned itself to. */
#define HELPER_PATIENCE (100 * MILLISECOND)

struct launch {
    struct tracer *tracer;
    void (*job)(struct tracer *);
};

static _Thread_local struct tracer *ticking_tracer;
static _Thread_local timer_t tick_timer;

/*
 * A tick ends a blocking wait for a thread that does not stop. It also breaks a deadlock: an exec
 * waits for its dead siblings, which only we can reap, and holds a lock that PTRACE_SEIZE needs.
 */
static void on_tick(UNUSED int signal_number)
{
    static _Thread_local unsigned seizes_at_last_tick;
    static _Thread_local int64_t next_sweep;
    struct tracer *tracer = ticking_tracer;
    if (!tracer)
        return;
    int saved_errno = errno;
    if (tracer->seizes % 2 && tracer->seizes == seizes_at_last_tick &&
        deadline_passed(next_sweep)) {
        EACH_TRACEE (tracee, tracer)
            tracee_reap_if_dead(tracee);
        // A sweep can outlast a tick, and the tracer must get to run between two.
        next_sweep = clock_now() + 2 * TRACER_TICK;
    }
    seizes_at_last_tick = tracer->seizes;
    errno = saved_errno;
}

void tracer_set_tick(int64_t period)
{
    timer_settime(tick_timer, 0, &(struct itimerspec){to_timespec(period), to_timespec(period)},
                  NULL);
}

static void stop_ticking(void)
{
    timer_delete(tick_timer);
    ticking_tracer = NULL;
}

static bool start_ticking(struct tracer *tracer)
{
    ticking_tracer = tracer;
    sigaction(TICK_SIGNAL, &(struct sigaction){.sa_handler = on_tick}, NULL);
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, TICK_SIGNAL);
    guard_allow_faults(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &tick_timer) != 0)
        return false;
    tracer_set_tick(TRACER_TICK);
    return true;
}

/* struct sched_attr, which glibc lacks. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice, deadline, period;
};

static bool set_scheduling(struct scheduling wanted)
{
    wanted.size = sizeof(wanted);
    wanted.nice = getpriority(PRIO_PROCESS, 0);
    return optional_syscall(SYS_sched_setattr, 0, &wanted, 0) == 0;
}

void tracer_take_cpu(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    if (!set_scheduling((struct scheduling){.policy = SCHED_FIFO, .priority = 1}))
        set_scheduling((struct scheduling){.policy = SCHED_OTHER, .slice = SHORT_SLICE});
}

void tracer_yield_cpu(const struct tracer *tracer)
{
    optional_syscall(SYS_sched_setaffinity, 0, sizeof(tracer->own_cpus), &tracer->own_cpus);
    set_scheduling((struct scheduling){.policy = SCHED_OTHER, .slice = SHORT_SLICE});
}

static void set_kill_time(const struct tracer *tracer, int64_t time)
{
    struct itimerspec once = {.it_value = to_timespec(time)};
    if (tracer->has_kill_timer)
        timer_settime(tracer->kill_timer, TIMER_ABSTIME, &once, NULL);
}

void tracer_begin_holding(struct tracer *tracer)
{
    if (tracer->workspace->hold_start)
        return;
    // The rest of the pause is for releasing the threads, by us or else by the kernel as we die.
    int64_t now = tracer->workspace->hold_start = clock_now();
    int64_t pause = MIN(tracer->request->options->max_pause, tracer->request->deadline - now);
    tracer->deadline = now + pause / 10 * 7;
    set_kill_time(tracer, now + pause / 10 * 9);
}

void tracer_end_holding(struct tracer *tracer)
{
    if (!tracer->workspace->hold_start)
        return;
    EACH_TRACEE (tracee, tracer)
        if (tracee->hold != HOLD_NONE)
            return;
    tracer->workspace->hold_start = tracer->workspace->world_start = 0;
    tracer->deadline = tracer->request->deadline;
    set_kill_time(tracer, tracer->deadline);
}

int tracer_seize(struct tracer *tracer, struct tracee *tracee)
{
    pid_t tid = tracee->thread->tid;
    tracer->seizes++;
    int failure = optional_syscall(SYS_ptrace, PTRACE_SEIZE, tid, NULL, NULL) < 0 ? errno : 0;
    tracer->seizes++;
    if (failure)
        return failure;
    tracee->hold = HOLD_SEIZED;

    // A thread that is seized and not interrupted runs on, and is freed by our exit. So it is with
    // a stranger that has inherited the ID, and with one that writes a core file, which an
    // interrupt would cut short. From now on it would stop before it began one.
    struct proc_stat stat;
    if (!proc_read_stat(tracer->target->task_dir, tid, &stat))
        return ESRCH;
    tracer->workspace->dumping_core |= (stat.flags & PROC_FLAG_DUMPING_CORE) != 0;
    return stat.flags & (PROC_FLAG_KILLED | PROC_FLAG_DUMPING_CORE) ? EBUSY : 0;
}

struct errand {
    struct tracer *tracer;
    void (*job)(struct tracer *, void *);
    void *argument;
    pid_t tid;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->tid = gettid();
    if (!start_ticking(errand->tracer))
        return NULL;
    tracer_take_cpu();
    errand->job(errand->tracer, errand->argument);
    stop_ticking();
    return NULL;
}

/* A thread can be joined a moment before the kernel lets go of what it has seized. */
static void await_release(struct tracer *tracer, pid_t helper)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", helper);
    EACH_TRACEE (tracee, tracer) {
        if (tracee->hold == HOLD_NONE || tracee->was_left_seized)
            continue;
        while (faccessat(tracer->own_tasks, name, F_OK, 0) == 0)
            clock_sleep(10 * MICROSECOND);
        tracee->hold = HOLD_NONE;
    }
}

void tracer_run_helper(struct tracer *tracer, void (*job)(struct tracer *, void *), void *argument)
{
    struct errand errand = {tracer, job, argument};
    pthread_t helper;
    // What --stop all could not stop stays seized by this thread.
    EACH_TRACEE (tracee, tracer)
        tracee->was_left_seized = tracee->hold != HOLD_NONE;
    if (pthread_create(&helper, NULL, run_errand, &errand) != 0)
        return;
    // Our own tick would take a CPU from the helper, or make one look for work.
    tracer_set_tick(0);
    for (;;) {
        struct timespec until = to_timespec(clock_now() + HELPER_PATIENCE);
        if (pthread_clockjoin_np(helper, NULL, CLOCK_MONOTONIC, &until) == 0)
            break;
        if (!syscall_is_fatal(SYS_sched_setaffinity))
            pthread_setaffinity_np(helper, sizeof(tracer->own_cpus), &tracer->own_cpus);
    }
    tracer_set_tick(TRACER_TICK);
    await_release(tracer, errand.tid);
    tracer_end_holding(tracer);
}

/* Two tracers would each get some of the threads. Anyone can hold this lock: it is only a hint. */
static int wait_for_other_stackdumps(const struct tracer *tracer)
{
    int lock = openat(tracer->target->task_dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int64_t now = clock_now();
    int64_t until = now + MIN(2 * SECOND, (tracer->request->deadline - now) / 4);
    while (flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && !deadline_passed(until))
        clock_sleep(200 * MICROSECOND);
    return lock;
}

static void *trace(void *argument)
{
    const struct launch *launch = argument;
    struct tracer *tracer = launch->tracer;
    prctl(PR_SET_NAME, "stackdump-trace");
    if (!start_ticking(tracer)) {
        tracer->workspace->launch_error = errno;
        return NULL;
    }
    AUTO_CLOSE int lock = wait_for_other_stackdumps(tracer);
    AUTO_CLOSE int own_tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tracer->own_tasks = own_tasks;
    sched_getaffinity(0, sizeof(tracer->own_cpus), &tracer->own_cpus);
    launch->job(tracer);
    stop_ticking();
    return NULL;
}

static _Noreturn void trace_as_child(struct launch *launch)
{
    struct tracer *tracer = launch->tracer;
    // Out of reach of signals to our group, and of the terminal. SIGKILL works even on a process
    // that is stopped, and the kernel releases a dead tracer's threads.
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    tracer->has_kill_timer = timer_create(CLOCK_MONOTONIC, &event, &tracer->kill_timer) == 0;
    if (tracer->has_kill_timer) {
        set_kill_time(tracer, tracer->request->deadline);
        setsid();
        // Else a helper's first allocation, during a hold, would map a heap of its own.
        mallopt(M_ARENA_MAX, 1);
        trace(launch);
    } else {
        tracer->workspace->launch_error = errno;
    }
    _exit(0);
}

static struct error *launch_process(struct launch *launch)
{
    pid_t child = fork();
    if (child < 0)
        return error_os(errno, "start the tracer process");
    if (child == 0)
        trace_as_child(launch);

    for (;;) {
        int status;
        pid_t changed = waitpid(child, &status, WUNTRACED);
        // A suspended tracer keeps the target frozen.
        if (changed == child && WIFSTOPPED(status))
            kill(child, SIGKILL);
        else if (changed == child || errno != EINTR)
            break;
    }
    guard_answer_for_child();
    return NULL;
}

static struct error *launch_thread(struct launch *launch)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, trace, launch);
    if (failure)
        return error_os(failure, "start the tracer thread");
    pthread_join(thread, NULL);
    return NULL;
}

struct error *tracer_launch(struct tracer *tracer, void (*job)(struct tracer *))
{
    struct launch launch = {tracer, job};
    tracer->deadline = tracer->request->deadline;
    struct error *error = tracer->request->options->trace_from_thread ? launch_thread(&launch)
                                                                      : launch_process(&launch);
    if (!error && tracer->workspace->launch_error)
        return error_os(tracer->workspace->launch_error,
                        "set the timer that keeps the pause short (see ulimit -i)");
    return error;
}
