/*
 * slow_to_stop HOW: the thread "spinner" could be stopped at once, and "slow" could not.
 *
 *   unmapping   it maps and unmaps a gigabyte
 *   starved     it spins at the lowest priority, on the spinner's CPU
 */
#include "harm.h"

#include <sched.h>
#include <sys/mman.h>

static cpu_set_t one_cpu;

FRAME static void *spin(void *is_starved)
{
    CHECK(sched_setaffinity(0, sizeof(one_cpu), &one_cpu) == 0);
    if (is_starved)
        CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    for (volatile long laps = 0; laps >= 0; laps++)
        continue;
    return NULL;
}

FRAME static void *keep_unmapping(void *unused)
{
    enum { SIZE = 1 << 30, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE };
    while (munmap(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, FLAGS, -1, 0), SIZE) == 0)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    CPU_SET(sched_getcpu(), &one_cpu);
    start_thread("slow", is(argv[1], "starved") ? spin : keep_unmapping, argv[1]);
    start_thread("spinner", spin, NULL);
    answer_with_harm(NULL);
}
