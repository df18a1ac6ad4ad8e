#include "target/sleep_clock.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/syscall_filter.h"
#include "base/thread.h"
#include "base/vector.h"
#include "target/proc.h"

#include <fcntl.h>

#define MOST_CPUS 65536
/* For the visits to all CPUs together. */
#define PATIENCE (5 * MILLISECOND)
/* A reading serves the next processes for this long, and makes their waits this much too short. */
#define LIFETIME (20 * MILLISECOND)

struct sleep_clock {
    VECTOR(int64_t) offsets; /* by CPU: its clock less the monotonic one, or a lower bound */
    cpu_set_t visited;
    int64_t read_at;
};

struct lost_time {
    int64_t interrupts;
    int64_t stolen;
};

/* The file gives milliseconds. */
int64_t read_last_run(int task_dir, pid_t tid)
{
    char text[512], *fraction;
    proc_read_short(task_dir, tid, "sched", text, sizeof(text));
    const char *field = strstr(text, "\nse.exec_start ");
    if (!field || !(field = strchr(field, ':')))
        return 0;
    uint64_t whole = strtoull(field + 1, &fraction, 10);
    uint64_t rest = *fraction == '.' ? strtoull(fraction + 1, NULL, 10) : 0;
    return (int64_t)((whole * MILLISECOND + rest) & INT64_MAX / 2);
}

/* The columns are user, nice, system, idle, iowait, irq, softirq and steal. */
static struct lost_time parse_lost_time(char *columns)
{
    int64_t times[8], tick = SECOND / sysconf(_SC_CLK_TCK);
    for (size_t i = 0; i < ARRAY_SIZE(times); i++)
        times[i] = strtoll(columns, &columns, 10) * tick;
    return (struct lost_time){times[5] + times[6], times[7]};
}

static void bound_offsets(struct sleep_clock *clock, size_t our_cpu, int64_t our_offset)
{
    AUTO_TEXT struct text text = {0};
    AUTO_VECTOR(struct lost_time) lost = {0};
    if (!file_read(AT_FDCWD, "/proc/stat", 64 * MIB, &text))
        return;
    for (char *line = text.bytes; (line = strstr(line, "\ncpu"));) {
        size_t cpu = strtoul(line + strlen("\ncpu"), &line, 10);
        while (lost.count <= cpu && cpu < MOST_CPUS)
            vector_push(&lost, (struct lost_time){0});
        if (cpu < lost.count)
            lost.items[cpu] = parse_lost_time(line);
    }
    for (size_t cpu = 0; cpu < lost.count && our_cpu < lost.count; cpu++) {
        struct lost_time theirs = lost.items[cpu], ours = lost.items[our_cpu];
        vector_push(&clock->offsets, our_offset - MAX(theirs.interrupts - ours.interrupts, 0) -
                                         MAX(theirs.stolen - ours.stolen, 0));
    }
}

/* The clock of the CPU that we are on, less the monotonic one. False if we moved meanwhile. */
static bool read_own_offset(int *cpu, int64_t *offset)
{
    AUTO_CLOSE int own_tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *cpu = sched_getcpu();
    // Asking for our CPU time brings the scheduler's record of us up to date.
    clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t now_on_cpu = read_last_run(own_tasks, gettid());
    *offset = now_on_cpu - clock_now();
    return now_on_cpu && *cpu >= 0 && *cpu == sched_getcpu();
}

struct tour {
    struct sleep_clock *clock;
    cpu_set_t cpus;
    _Atomic bool is_called_off;
};

static void *visit_cpus(void *argument)
{
    struct tour *tour = argument;
    size_t count = MIN(tour->clock->offsets.count, (size_t)CPU_SETSIZE);
    for (size_t wanted = 0; wanted < count && !tour->is_called_off; wanted++) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(wanted, &only);
        int cpu;
        int64_t offset;
        if (CPU_ISSET(wanted, &tour->cpus) && sched_setaffinity(0, sizeof(only), &only) == 0 &&
            read_own_offset(&cpu, &offset) && (size_t)cpu == wanted)
            tour->clock->offsets.items[cpu] = offset;
    }
    return NULL;
}

/* A thread makes the visits, since a CPU that runs real-time work may never let it in. */
static void measure_offsets(struct tour *tour, int our_cpu)
{
    cpu_set_t allowed, here;
    pthread_t visitor;
    if (syscall_is_fatal(SYS_sched_setaffinity) || sched_getaffinity(0, sizeof(allowed), &allowed))
        return;
    CPU_AND(&tour->cpus, &tour->cpus, &allowed);
    CPU_CLR(our_cpu, &tour->cpus);
    if (!CPU_COUNT(&tour->cpus) || !thread_start(&visitor, NULL, visit_cpus, tour))
        return;
    CPU_ZERO(&here);
    CPU_SET(our_cpu, &here);
    for (;;) {
        struct timespec until = to_timespec(clock_now() + PATIENCE);
        if (pthread_clockjoin_np(visitor, NULL, CLOCK_MONOTONIC, &until) == 0)
            return;
        tour->is_called_off = true;
        pthread_setaffinity_np(visitor, sizeof(here), &here);
    }
}

const struct sleep_clock *sleep_clock_for(const cpu_set_t *cpus)
{
    static struct sleep_clock clock;
    cpu_set_t wanted = *cpus;
    if (clock.offsets.count && !deadline_passed(clock.read_at + LIFETIME)) {
        CPU_OR(&wanted, &wanted, &clock.visited);
        if (CPU_EQUAL(&wanted, &clock.visited))
            return &clock;
    }
    clock.offsets.count = 0;
    clock.visited = wanted;
    clock.read_at = clock_now();
    int cpu;
    int64_t offset;
    for (int tries = 1; !read_own_offset(&cpu, &offset); tries++)
        if (tries == 2)
            return NULL;
    bound_offsets(&clock, (size_t)cpu, offset);
    measure_offsets(&(struct tour){&clock, wanted}, cpu);
    return clock.offsets.count ? &clock : NULL;
}

bool sleep_clock_since(const struct sleep_clock *clock, unsigned cpu, int64_t last_run,
                       int64_t *asleep)
{
    // Some kernels clear the time when a thread moves to another CPU.
    if (cpu >= clock->offsets.count || last_run <= 1)
        return false;
    *asleep = MAX(clock->read_at + clock->offsets.items[cpu] - last_run, 0);
    return true;
}
