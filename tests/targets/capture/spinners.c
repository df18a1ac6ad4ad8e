/*
 * spinners HOW: busy threads that are hard to stop. The harm is the number of calls that fail, and
 * of signals that are handled.
 *
 *   epoll      one thread whose epoll_wait always returns at once
 *   masked     two that block every signal
 *   handling   two in a process that handles every signal
 *   real-time  one at a real-time priority
 *   deep       one whose stack holds 100 kB
 *   crowd      twelve
 *   pileup     one that holds a lock, for which three others wait
 */
#include "harm.h"

#include <sched.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

static const char *how;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int started;

static void on_signal(int number)
{
    harm += number != 0;
}

FRAME static void spin(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0);
    bool polls = is(how, "epoll");
    for (started++; started;)
        harm += polls && epoll_wait(poller, &event, 1, -1) != 1;
}

FRAME static void descend(int levels) // NOLINT(misc-no-recursion)
{
    volatile char room[1000];
    room[0] = 0;
    if (levels)
        descend(levels - 1);
    else
        spin();
    room[0]++;
}

FRAME static void *run(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    if (is(how, "masked"))
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (is(how, "real-time"))
        CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){5}) == 0);
    if (is(how, "pileup"))
        pthread_mutex_lock(&lock);
    descend(is(how, "deep") ? 100 : 0);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    how = argv[1];
    for (int number = 1; is(how, "handling") && number < NSIG; number++)
        signal(number, on_signal);
    int count = is(how, "crowd") ? 12 : is(how, "masked") || is(how, "handling") ? 2 : 1;
    for (int i = 0; i < count; i++)
        start_thread("spinner", run, NULL);
    while (started < count)
        sched_yield();
    for (int i = 0; is(how, "pileup") && i < 3; i++)
        start_thread("waiter", run, NULL);
    answer_with_harm(NULL);
}
