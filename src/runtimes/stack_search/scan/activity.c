#include "runtimes/stack_search/scan/activity.h"

#include "base/clock.h"
#include "base/file.h"

#define COST_OF_A_STOP (100 * MICROSECOND)

static bool read_faults(const struct target *target, uint64_t *faults)
{
    enum { NAME_FIELD = 2, MINOR_FIELD = 10, MAJOR_FIELD = 12 };
    char line[1024];
    if (file_read_short(target->proc_dir, "stat", line, sizeof(line)) <= 0)
        return false;
    const char *at = strrchr(line, ')');
    for (int field = NAME_FIELD + 1; at && field <= MAJOR_FIELD; field++) {
        at = strchr(at + 1, ' ');
        if (at && (field == MINOR_FIELD || field == MAJOR_FIELD))
            *faults += strtoull(at, NULL, 10);
    }
    return at != NULL;
}

struct activity activity_read(const struct target *target)
{
    struct activity activity = {.cpu = -1};
    clockid_t clock;
    struct timespec used;
    if (read_faults(target, &activity.faults) &&
        clock_getcpuclockid(target->identity.pid, &clock) == 0 && clock_gettime(clock, &used) == 0)
        activity.cpu = used.tv_sec * SECOND + used.tv_nsec;
    return activity;
}

bool activity_between(struct activity before, struct activity after, const struct thread *threads,
                      size_t thread_count)
{
    int64_t our_cost = 0;
    for (size_t i = 0; i < thread_count; i++) {
        if (threads[i].state == THREAD_RUNNING)
            return true;
        our_cost += threads[i].capture == CAPTURE_STOPPED ? COST_OF_A_STOP : 0;
    }
    return before.cpu < 0 || after.cpu < 0 || before.faults != after.faults ||
           after.cpu - before.cpu > our_cost;
}
