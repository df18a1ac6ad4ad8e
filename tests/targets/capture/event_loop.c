/*
 * Threads that would notice a spurious EINTR, for the two races that cannot be closed. A line of
 * input is answered with: calls, EINTRs.
 *
 *   event_loop busy      enters epoll_wait thousands of times a second
 *   event_loop sigchld   sleeps in epoll_wait while the leader's children exit and are ignored
 */
#include "target.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

static atomic_long calls, interrupted;

FRAME static void *run_loop(void *is_busy)
{
    int epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct epoll_event event = {.events = EPOLLIN};
    struct itimerspec often = {{0, 50000}, {0, 50000}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event) == 0);
    CHECK(!is_busy || timerfd_settime(timer, 0, &often, NULL) == 0);
    for (long ticks; calls >= 0; calls++) {
        if (epoll_wait(epoll, &event, 1, 3600 * 1000) < 0)
            interrupted += errno == EINTR;
        else
            CHECK(read(timer, &ticks, sizeof(ticks)) > 0);
        for (volatile int work = 0; work < 20000; work++)
            continue;
    }
    return NULL;
}

static void *answer(void *unused)
{
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout))
        printf("%ld %ld\n", calls, atomic_exchange(&interrupted, 0));
    exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    int is_busy = strcmp(argv[1], "busy") == 0;
    start_thread("loop", run_loop, is_busy ? argv[1] : NULL);
    start_thread("answer", answer, NULL);
    say_ready();
    for (;;) {
        if (is_busy)
            pause();
        else if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
}
