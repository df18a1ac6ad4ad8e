/* The threads' counters at the end of a dump, which the next dump's are compared with. */
#include "capture/capture.h"

#include "base/clock.h"
#include "target/proc.h"

/* How long threads get, all together, to go back to sleep after a stop. */
#define SETTLING_TIME (100 * MILLISECOND)

static void await_sleep(const struct target *target, struct thread *thread, int64_t deadline)
{
    // Reading `syscall` waits until a sleeping thread is really off its CPU.
    struct proc_syscall call;
    for (int64_t nap = 20 * MICROSECOND; proc_read_syscall(target->task_dir, thread->tid, &call) &&
                                         call.running && clock_now() + nap < deadline;
         nap *= 2) {
        // One that has had a CPU for this long has woken for reasons of its own.
        proc_read_counters(target->task_dir, thread->tid, &thread->after);
        if (thread->after.cpu_ns - thread->before.cpu_ns > MILLISECOND)
            return;
        clock_sleep(nap);
    }
}

void capture_counters_after(const struct target *target, struct snapshot *snapshot)
{
    int64_t deadline = clock_now() + SETTLING_TIME;
    VECTOR_EACH (thread, &snapshot->threads) {
        if (thread->capture == CAPTURE_IN_PLACE && thread->consistent) {
            thread->after = thread->when_read;
            continue;
        }
        if (thread->capture == CAPTURE_STOPPED && thread->state != THREAD_RUNNING)
            await_sleep(target, thread, deadline);
        proc_read_counters(target->task_dir, thread->tid, &thread->after);
        if (thread->state == THREAD_RUNNING)
            proc_read_work(target->task_dir, thread->tid, &thread->after);
    }
}
