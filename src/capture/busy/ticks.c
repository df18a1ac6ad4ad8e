#include "capture/busy/ticks.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

/* From a tick to our seeing its effect. */
#define LATENCY (150 * MICROSECOND)
#define MOST_TRIALS 16
/* The calling thread's time as the ticks have counted it: CPUCLOCK_PROF, for thread 0. */
#define OWN_TICKS_CLOCK ((clockid_t)-4)

static void sleep_until(int64_t time)
{
    struct timespec until = to_timespec(time);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

static int64_t next_tick(int64_t period)
{
    return (clock_now() + period / 4) / period * period + period;
}

/* The coarse clock moves with the tick. Kernels since 2023 tick on whole multiples of the period.
 */
static bool ticks_on_time(int64_t period)
{
    int64_t tick = next_tick(period);
    sleep_until(tick - 2 * LATENCY);
    int64_t before = clock_read(CLOCK_MONOTONIC_COARSE), unmoved = 0, now;
    while ((now = clock_now()) < tick + LATENCY && clock_read(CLOCK_MONOTONIC_COARSE) == before)
        unmoved = now;
    now = clock_now();
    return unmoved > tick - LATENCY && now > tick && now < tick + LATENCY;
}

int64_t tick_period(void)
{
    struct timespec resolution;
    struct statfs file_system;
    // A container may have an imitation of the file.
    if (clock_getres(CLOCK_MONOTONIC_COARSE, &resolution) != 0 ||
        statfs("/proc/stat", &file_system) != 0 || file_system.f_type != PROC_SUPER_MAGIC)
        return 0;
    for (int trial = 0; trial < MOST_TRIALS; trial++)
        if (ticks_on_time(resolution.tv_nsec))
            return resolution.tv_nsec;
    return 0;
}

/* In hundredths of a second, so only some ticks show. */
static uint64_t read_user_time(unsigned cpu)
{
    char text[64 * KIB], label[24], *end;
    size_t length = (size_t)snprintf(label, sizeof(label), "\ncpu%u ", cpu);
    file_read_short(AT_FDCWD, "/proc/stat", text, sizeof(text));
    const char *line = strstr(text, label);
    if (!line)
        return 0;
    uint64_t user = strtoull(line + length, &end, 10);
    return user + strtoull(end, NULL, 10);
}

bool tick_watch_arm(struct tick_watch *watch, unsigned cpu, int64_t period)
{
    *watch = (struct tick_watch){cpu, next_tick(period)};
    // With skew_tick, a CPU's tick is up to half a period late. That one must not be counted.
    sleep_until(watch->tick - period / 3);
    watch->own_time = clock_read(OWN_TICKS_CLOCK);
    watch->user_time = read_user_time(cpu);
    return watch->user_time;
}

bool tick_watch_await(const struct tick_watch *watch)
{
    struct timespec until = to_timespec(watch->tick + 1);
    return clock_now() < watch->tick - LATENCY &&
           clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == 0;
}

/* Where CPU time is measured and not counted in ticks, our own always grows, and nothing is seen.
 */
bool tick_watch_saw_user_mode(const struct tick_watch *watch)
{
    return read_user_time(watch->cpu) > watch->user_time &&
           clock_read(OWN_TICKS_CLOCK) == watch->own_time;
}
