#include "capture/survey.h"

#include "base/clock.h"
#include "capture/capture.h"
#include "target/proc.h"

/* How long threads get, all together, to go back to sleep after the stop. */
#define SETTLING_TIME (100 * MILLISECOND)

struct thread unsurveyed_thread(pid_t tid)
{
    return (struct thread){.tid = tid, .state = THREAD_STATE_UNKNOWN, .syscall.number = NO_SYSCALL};
}

static void find_inner_tid(const struct target *target, struct thread *thread)
{
    struct proc_status status;
    if (!thread->inner_tid)
        thread->inner_tid =
            target->in_pid_namespace && proc_read_status(target->task_dir, thread->tid, &status)
                ? status.inner_id
                : thread->tid;
}

bool survey_thread(const struct target *target, struct thread *thread)
{
    struct proc_stat stat;
    if (!proc_read_stat(target->task_dir, thread->tid, &stat) ||
        proc_thread_state(stat.state) == THREAD_ZOMBIE)
        return false;
    // An exiting thread has left its stack for good.
    if (stat.flags & PROC_FLAG_EXITING)
        return false;
    memcpy(thread->name, stat.name, sizeof(thread->name));
    thread->state = proc_thread_state(stat.state);
    thread->kernel_worker = stat.flags & (PROC_FLAG_IO_WORKER | PROC_FLAG_USER_WORKER);
    if (thread->kernel_worker) {
        thread->capture = CAPTURE_NO_STACK;
        thread->consistent = true;
    }
    find_inner_tid(target, thread);
    return true;
}

bool survey_thread_name(const struct target *target, struct thread *thread)
{
    char name[sizeof(thread->name)] = {0};
    if (!proc_read_short(target->task_dir, thread->tid, "comm", name, sizeof(name)) || !name[0])
        return false;
    name[strlen(name) - 1] = '\0'; // the kernel's newline
    memcpy(thread->name, name, sizeof(name));
    find_inner_tid(target, thread);
    return true;
}

struct error *capture_survey(struct target *target, struct snapshot *snapshot)
{
    snapshot->time = clock_read(CLOCK_REALTIME);
    return target_read_maps(target, &snapshot->maps);
}

void capture_counters_after(const struct target *target, struct snapshot *snapshot)
{
    int64_t deadline = clock_now() + SETTLING_TIME;
    VECTOR_EACH (thread, &snapshot->threads) {
        // Reading `syscall` waits until a sleeping thread is really off its CPU.
        struct proc_syscall call;
        bool was_woken = thread->capture == CAPTURE_STOPPED && thread->state != THREAD_RUNNING;
        for (int64_t nap = 20 * MICROSECOND;
             was_woken && proc_read_syscall(target->task_dir, thread->tid, &call) && call.running &&
             clock_now() + nap < deadline;
             nap *= 2) {
            // One that has had a CPU for this long has woken for reasons of its own.
            proc_read_counters(target->task_dir, thread->tid, &thread->after);
            if (thread->after.cpu_ns - thread->before.cpu_ns > MILLISECOND)
                break;
            clock_sleep(nap);
        }
        proc_read_counters(target->task_dir, thread->tid, &thread->after);
    }
}
