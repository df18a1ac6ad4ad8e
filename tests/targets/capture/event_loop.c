/* The thread "loop" enters epoll_wait thousands of times a second. The harm is its EINTRs. */
#include "harm.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

FRAME static void *run_loop(void *unused)
{
    int epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    struct epoll_event event = {.events = EPOLLIN};
    struct itimerspec often = {{0, 50000}, {0, 50000}};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event) == 0);
    CHECK(timerfd_settime(timer, 0, &often, NULL) == 0);
    for (long ticks, laps = 0; laps >= 0; laps++) {
        if (epoll_wait(epoll, &event, 1, 3600 * 1000) < 0)
            harm++;
        else
            CHECK(read(timer, &ticks, sizeof(ticks)) > 0);
        if (laps == 2)
            start_answering();
        for (volatile int work = 0; work < 20000; work++)
            continue;
    }
    return unused;
}

int main(void)
{
    pthread_join(start_thread("loop", run_loop, NULL), NULL);
}
