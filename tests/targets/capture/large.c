/*
 * large MIB THREADS DEPTH_KIB: fills that much memory, and parks threads that deep in their stacks.
 * A line of input makes one more thread abort.
 */
#include "target.h"

#include <stdatomic.h>
#include <string.h>

static atomic_long parked;

FRAME static void descend(long kib)
{
    volatile char room[1000];
    room[0] = 1;
    if (kib > 0)
        descend(kib - 1);
    for (parked++; room[0];)
        pause();
}

static void *park(void *kib)
{
    descend(strtol(kib, NULL, 10));
    return NULL;
}

FRAME static void *crash_when_told(void *unused)
{
    if (getchar() != EOF)
        abort();
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    size_t size = strtoul(argv[1], NULL, 10) << 20;
    char *volatile heap = malloc(size);
    memset(heap, 1, size);
    long threads = strtol(argv[2], NULL, 10);
    for (long i = 0; i < threads; i++)
        start_thread("parked", park, argv[3]);
    while (parked < threads)
        usleep(1000);
    pthread_t crasher = start_thread("crasher", crash_when_told, NULL);
    say_ready();
    pthread_join(crasher, NULL);
}
