/*
 * parked COUNT [CPU]: threads parked 20 calls deep, and one that spins (on CPU) and times its own
 * stalls. Each line of input is answered with the longest stall since the last, in nanoseconds.
 */
#include "target.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static atomic_long parked, longest_stall, laps;

static inline __attribute__((always_inline)) void wait_for_work(void)
{
    pthread_mutex_lock(&lock);
    parked++;
    while (parked)
        pthread_cond_wait(&never, &lock);
}

FRAME static void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        wait_for_work();
    KEEP_FRAME();
}

FRAME static void *worker(void *unused)
{
    descend(20);
    KEEP_FRAME();
    return unused;
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

FRAME static void *spin(void *cpu)
{
    if (cpu) {
        cpu_set_t set;
        CPU_ZERO(&set);
        CPU_SET(strtol(cpu, NULL, 10), &set);
        CHECK(sched_setaffinity(0, sizeof(set), &set) == 0);
    }
    for (long last = now(); laps >= 0; laps++) {
        long time = now();
        if (time - last > longest_stall)
            longest_stall = time - last;
        last = time;
    }
    return NULL;
}

static void await_laps(void)
{
    for (long start = laps; laps < start + 2;)
        usleep(100);
}

int main(int argc, char **argv)
{
    long count = strtol(argv[1], NULL, 10);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_setattr_default_np(&small);
    for (long i = 0; i < count; i++)
        start_thread("worker", worker, NULL);
    while (parked < count)
        usleep(1000);
    start_thread("spinner", spin, argc > 2 ? argv[2] : NULL);
    await_laps();
    say_ready();
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        await_laps();
        printf("%ld\n", atomic_exchange(&longest_stall, 0));
    }
}
