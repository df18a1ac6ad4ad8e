#include "target/sleep_clock.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/proc.h"

#include <fcntl.h>
#include <sched.h>

#define MOST_CPUS 65536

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

static void measure_lags(struct sleep_clock *clock, size_t our_cpu)
{
    AUTO_TEXT struct text text = {0};
    AUTO_VECTOR VECTOR(struct lost_time) lost = {0};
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
        vector_push(&clock->lags, MAX(theirs.interrupts - ours.interrupts, 0) +
                                      MAX(theirs.stolen - ours.stolen, 0));
    }
}

void sleep_clock_init(struct sleep_clock *clock)
{
    *clock = (struct sleep_clock){0};
    AUTO_CLOSE int own_tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int cpu = sched_getcpu();
    // Asking for our CPU time brings the scheduler's record of us up to date.
    clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t now_on_cpu = read_last_run(own_tasks, gettid());
    clock->offset = now_on_cpu - clock_now();
    if (now_on_cpu && cpu >= 0)
        measure_lags(clock, (size_t)cpu);
}

void sleep_clock_free(struct sleep_clock *clock)
{
    vector_free(&clock->lags);
}

bool sleep_clock_since(const struct sleep_clock *clock, unsigned cpu, int64_t last_run,
                       int64_t *asleep)
{
    // Some kernels clear the time when a thread moves to another CPU.
    if (cpu >= clock->lags.count || last_run <= 1)
        return false;
    *asleep = MAX(clock_now() + clock->offset - clock->lags.items[cpu] - last_run, 0);
    return true;
}
