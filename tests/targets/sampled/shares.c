/* "hog" holds a lock that "beggar" waits for. "half" works and sleeps by turns, and
 * "reader" waits for a child that never writes. The main thread exits when its input ends. */
#include "target.h"

#include <poll.h>
#include <sys/socket.h>
#include <time.h>

#define TURN_NS 50000000

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static int ends[2];

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static FRAME void work(void)
{
    for (long long end = now() + TURN_NS; now() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static FRAME void rest(void)
{
    CHECK(!nanosleep(&(struct timespec){.tv_nsec = TURN_NS}, NULL));
    KEEP_FRAME();
}

static void *half(void *unused)
{
    for (;; rest())
        work();
    return unused;
}

static void *hog(void *unused)
{
    pthread_mutex_lock(&ledger_lock);
    pthread_barrier_wait(&locked);
    pause();
    return unused;
}

static void *beggar(void *unused)
{
    pthread_mutex_lock(&ledger_lock);
    return unused;
}

static void *reader(void *unused)
{
    char byte;
    CHECK(write(ends[0], "?", 1) == 1 && read(ends[0], &byte, 1) > 0);
    return unused;
}

int main(void)
{
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (!fork()) {
        close(ends[0]);
        return poll(&(struct pollfd){ends[1], POLLRDHUP}, 1, -1) < 0;
    }
    close(ends[1]);
    pthread_barrier_init(&locked, NULL, 2);
    start_thread("hog", hog, NULL);
    pthread_barrier_wait(&locked);
    start_thread("beggar-1", beggar, NULL);
    start_thread("beggar-2", beggar, NULL);
    start_thread("reader", reader, NULL);
    start_thread("half", half, NULL);
    say_ready();
    while (getchar() != EOF)
        continue;
    return 0;
}
