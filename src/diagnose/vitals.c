#include "diagnose/vitals.h"

#include "base/cgroup.h"
#include "base/file.h"
#include "base/headroom.h"
#include "target/proc.h"

#include <math.h>
#include <sched.h>

#define MOST_THREADS 256
/* The scheduler's average halves in this time, and a whole CPU is 1024. */
#define HALF_LIFE (32 * MILLISECOND)
#define WHOLE_CPU 1024.0

static void read_throttling(const char *membership, const char *controller, struct vitals *vitals)
{
    struct cgroup_place group;
    for (bool found = cgroup_find(membership, controller, &group); found;
         found = cgroup_ascend(&group)) {
        char text[KIB];
        if (!cgroup_read(&group, "cpu.stat", text, sizeof(text)))
            continue;
        uint64_t periods = number_after(text, "nr_periods "),
                 throttled = number_after(text, "nr_throttled ");
        if (periods && (double)throttled * (double)vitals->periods >=
                           (double)vitals->throttled_periods * (double)periods) {
            vitals->periods = periods;
            vitals->throttled_periods = throttled;
        }
    }
}

static void read_groups(const struct target *target, struct group_vitals *last)
{
    AUTO_TEXT struct text membership = {0};
    if (!file_read(target->memory_dir, "cgroup", MIB, &membership) ||
        same_string(membership.bytes, last->membership.bytes))
        return;
    text_truncate(&last->membership, 0);
    text_add(&last->membership, text_string(&membership));
    struct memory_use use = tightest_memory_group(text_string(&membership));
    last->vitals = (struct vitals){.group_memory = use.used,
                                   .memory_limit = use.limit == UINT64_MAX ? 0 : use.limit};
    read_throttling(text_string(&membership), NULL, &last->vitals);
    read_throttling(text_string(&membership), "cpu", &last->vitals);
}

/* The scheduler keeps an average for each thread, so there is no need to wait and measure. */
static void read_cpu_shares(struct report_process *process, const struct target *target)
{
    size_t read = 0;
    VECTOR_EACH (thread, &process->threads) {
        bool runs = thread->state == THREAD_RUNNING;
        thread->has_cpu = !runs && thread->has_asleep && thread->asleep > 8 * HALF_LIFE;
        if (thread->has_cpu || (!runs && !thread->has_asleep) || read++ >= MOST_THREADS)
            continue;
        char text[4 * KIB];
        proc_read_short(target->task_dir, thread->tid, "sched", text, sizeof(text));
        const char *average = strstr(text, "\nse.avg.util_avg ");
        // It is kept only for the ordinary policies, and not while the thread sleeps.
        const char *policy = strstr(text, "\npolicy ");
        uint64_t number = policy ? number_after(policy, ":") : 0;
        thread->has_cpu =
            average && number != SCHED_FIFO && number != SCHED_RR && number != SCHED_DEADLINE;
        if (thread->has_cpu)
            thread->cpu =
                (unsigned)lround(100 * MIN((double)number_after(average, ":") / WHOLE_CPU, 1) *
                                 (runs ? 1 : exp2(-(double)thread->asleep / HALF_LIFE)));
    }
}

void read_vitals(struct report_process *process, const struct target *target,
                 struct group_vitals *last)
{
    struct vitals *vitals = &process->vitals;
    struct proc_status status;
    char limits[2 * KIB] = "";
    vitals->is_known = proc_read_status(target->task_dir, target->live_tid, &status);
    if (!vitals->is_known)
        return;
    vitals->resident = status.resident_bytes;
    vitals->swapped = status.swapped_bytes;
    file_read_short(target->memory_dir, "limits", limits, sizeof(limits));
    vitals->descriptor_limit = number_after(limits, "\nMax open files");
    read_groups(target, last);
    vitals->group_memory = last->vitals.group_memory;
    vitals->memory_limit = last->vitals.memory_limit;
    vitals->periods = last->vitals.periods;
    vitals->throttled_periods = last->vitals.throttled_periods;
    read_cpu_shares(process, target);
}
