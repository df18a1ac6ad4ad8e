#include "diagnose/waits/replaced.h"

#include "base/clock.h"
#include "target/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* A file's times are those of the last clock tick, so nothing closer than this can be ordered. */
#define TICK (10 * MILLISECOND)

/* The process's CPU time includes that of threads which have ended. */
static bool has_unexplained_time(const struct process_dump *dump, bool rereads_sleepers)
{
    clockid_t clock;
    if (clock_getcpuclockid(dump->process->pid, &clock) != 0)
        return true;
    int64_t unexplained = clock_read(clock);
    VECTOR_EACH (thread, &dump->snapshot->threads) {
        struct thread_counters counters = thread->when_read;
        if (thread->capture != CAPTURE_IN_PLACE || rereads_sleepers)
            proc_read_counters(dump->target->task_dir, thread->tid, &counters);
        // Where the kernel does not count it, there is no telling either way.
        if (!counters.cpu_ns)
            return false;
        unexplained -= (int64_t)counters.cpu_ns;
    }
    return unexplained > 0;
}

static bool has_lost_threads(struct process_dump *dump)
{
    struct activity_facts *facts = &dump->activity;
    // Our own stop may have woken a sleeper since it was read. Reading all again takes time.
    if (!facts->knows_lost_threads)
        facts->has_lost_threads =
            has_unexplained_time(dump, false) &&
            (!dump->snapshot->pause.longest_hold || has_unexplained_time(dump, true));
    facts->knows_lost_threads = true;
    return facts->has_lost_threads;
}

static int64_t least_asleep(struct process_dump *dump)
{
    struct activity_facts *facts = &dump->activity;
    if (facts->knows_least_asleep)
        return facts->least_asleep;
    facts->knows_least_asleep = true;
    facts->least_asleep = INT64_MAX;
    VECTOR_EACH (thread, &dump->snapshot->threads)
        if (thread->capture != CAPTURE_NO_STACK)
            facts->least_asleep = MIN(facts->least_asleep, thread->has_asleep ? thread->asleep : 0);
    return facts->least_asleep;
}

/* A pipe is no younger than its last use. A socket has no times. */
static bool is_older_than(const struct process_dump *dump, int fd, int64_t time)
{
    char link[32];
    struct statx file;
    snprintf(link, sizeof(link), "fd/%d", fd);
    if (statx(dump->target->memory_dir, link, AT_STATX_DONT_SYNC, STATX_ATIME | STATX_CTIME, &file))
        return false;
    int64_t made = MIN(file.stx_atime.tv_sec * SECOND + file.stx_atime.tv_nsec,
                       file.stx_ctime.tv_sec * SECOND + file.stx_ctime.tv_nsec);
    return made && made < time;
}

static bool may_be_replaced(struct process_dump *dump, const struct waiter *waiter, int fd)
{
    const struct thread *thread = &dump->snapshot->threads.items[waiter->thread];

    if (!thread->has_asleep)
        return dump->snapshot->threads.count > 1 || has_lost_threads(dump);
    return least_asleep(dump) + TICK < thread->asleep ||
           (has_lost_threads(dump) &&
            !is_older_than(dump, fd, dump->snapshot->time - thread->asleep + TICK));
}

void doubt_replaced_descriptors(struct process_dump *dump, struct waiter *waiter)
{
    for (size_t i = 0; i < waiter->need_count && !dump->target->core; i++) {
        int fd = waiter->needs[i].fd;
        wait_may_end(waiter->wait, BY_UNNAMED_TASK,
                     fd >= 0 && fd != NO_OWN_FD && may_be_replaced(dump, waiter, fd));
    }
}
