#include "capture/vetting.h"

#include "base/clock.h"
#include "target/proc.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#define ENOUGH_USER_SAMPLES 4
/* This many in a row may be one long call. */
#define LONGEST_BRIEF_STREAK 12
#define MOST_KERNEL_SAMPLES 48

/* The kernel gives CPU times in hundredths of a second, and one of them can be a rounding. */
#define ENOUGH_USER_TICKS 2
#define LONG_WATCH_TICKS 10
#define STARVED_AFTER (100 * MILLISECOND)

/* What a thread may have done while it started. The main thread has loaded the program too. */
#define FEW_CALLS 4
#define FEW_CALLS_OF_MAIN 64

static struct usage read_usage(const struct target *target, pid_t tid)
{
    struct proc_stat stat = {0};
    struct proc_status status = {0};
    proc_read_stat(target->task_dir, tid, &stat);
    proc_read_status(target->task_dir, tid, &status);
    return (struct usage){
        .user_ticks = stat.user_ticks,
        .kernel_ticks = stat.kernel_ticks,
        .transfers = proc_count_transfers(target->task_dir, tid),
        .sleeps = status.sleeps,
        .is_real_time =
            stat.policy != SCHED_OTHER && stat.policy != SCHED_BATCH && stat.policy != SCHED_IDLE,
    };
}

void vetting_begin(struct vetting *vetting, const struct target *target, pid_t tid)
{
    *vetting = (struct vetting){target, tid, clock_now(), read_usage(target, tid)};
}

void vetting_add_sample(struct vetting *vetting, const struct sample *sample)
{
    vetting->user_samples += !sample->in_kernel;
    vetting->kernel_samples += sample->in_kernel + sample->ticks_missed;
    vetting->kernel_streak = sample->in_kernel ? vetting->kernel_streak + 1 : 0;
}

/* A thread that computes now may be between two calls. Each stop of ours counts as a sleep. */
static bool makes_calls_at_times(const struct vetting *vetting)
{
    const struct usage *life = &vetting->first;
    uint64_t few = vetting->tid == vetting->target->identity.pid ? FEW_CALLS_OF_MAIN : FEW_CALLS;
    return life->transfers > few || life->sleeps > 2 * FEW_CALLS + life->user_ticks ||
           life->kernel_ticks > 1 + life->user_ticks / 50;
}

static bool has_blocked_or_transferred(const struct vetting *vetting, const struct usage *now)
{
    return now->transfers != vetting->first.transfers || now->sleeps != vetting->first.sleeps;
}

enum decision vetting_by_samples(const struct vetting *vetting, bool stop_gains)
{
    if (!stop_gains && (makes_calls_at_times(vetting) || vetting->first.is_real_time))
        return DECISION_LEAVE;
    struct usage now = read_usage(vetting->target, vetting->tid);
    if (has_blocked_or_transferred(vetting, &now))
        return DECISION_LEAVE;

    // Page faults and interrupts put even a plain loop in the kernel now and then.
    unsigned user = vetting->user_samples, kernel = vetting->kernel_samples;
    if (stop_gains ? kernel > 8 * user : kernel > user / 4)
        return kernel > (stop_gains ? MOST_KERNEL_SAMPLES : 8) ? DECISION_LEAVE : DECISION_OPEN;
    return user >= ENOUGH_USER_SAMPLES &&
                   vetting->kernel_streak <= (stop_gains ? LONGEST_BRIEF_STREAK : 0)
               ? DECISION_STOP
               : DECISION_OPEN;
}

enum decision vetting_by_counters(const struct vetting *vetting)
{
    struct usage now = read_usage(vetting->target, vetting->tid);
    if (has_blocked_or_transferred(vetting, &now))
        return DECISION_LEAVE;
    uint64_t user = now.user_ticks - MIN(now.user_ticks, vetting->first.user_ticks);
    uint64_t kernel = now.kernel_ticks - MIN(now.kernel_ticks, vetting->first.kernel_ticks);
    if (user >= ENOUGH_USER_TICKS && !kernel && !makes_calls_at_times(vetting))
        return DECISION_STOP;
    // A loop around sched_yield spends a fifth of its time outside the kernel, a long call none.
    if (user + kernel >= LONG_WATCH_TICKS)
        return 5 * user >= user + kernel ? DECISION_STOP : DECISION_LEAVE;
    // A thread that gets no CPU can be judged only by its past.
    bool is_starved = clock_now() - vetting->began > STARVED_AFTER;
    return is_starved && !now.kernel_ticks && !now.transfers ? DECISION_STOP : DECISION_OPEN;
}

bool tracing_may_cost_privilege(const struct target *target)
{
    struct statx program;
    return geteuid() != 0 &&
           (statx(target->memory_dir, "exe", AT_STATX_DONT_SYNC, STATX_MODE, &program) != 0 ||
            program.stx_mode & (S_ISUID | S_ISGID));
}
