/*
 * stray_signals HOW: the main thread runs while ignored signals keep coming, and another thread is
 * in epoll_wait. The harm is that one's EINTRs.
 *
 *   spinning   the main thread only spins, and a child sends SIGHUP
 *   timed      the same, and the epoll_wait has a timeout
 *   sigpipe    it writes to a closed pipe
 *   sigchld    it forks and reaps
 *   in-kernel  it makes one long call after another, and the other thread computes instead
 */
#include "harm.h"

#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/wait.h>

FRAME static void *await_events(void *is_timed)
{
    struct epoll_event event;
    int epoll = epoll_create1(0);
    for (;;)
        harm += epoll_wait(epoll, &event, 1, is_timed ? 3600 * 1000 : -1) < 0;
    return NULL;
}

FRAME static void *spin(void *unused)
{
    for (volatile long laps = 0; laps >= 0; laps++)
        continue;
    return unused;
}

FRAME static void keep_running(const char *how)
{
    static char noise[8 << 20];
    int ends[2];
    int writes = is(how, "sigpipe"), forks = is(how, "sigchld");
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    for (volatile long laps = 0; laps >= 0; laps++) {
        if (is(how, "in-kernel"))
            harm += getrandom(noise, sizeof(noise), 0) != sizeof(noise);
        if (writes)
            CHECK(write(ends[1], "", 1) < 0);
        if (forks && fork() == 0)
            _exit(0);
        if (forks)
            wait(NULL);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    if (is(argv[1], "in-kernel"))
        start_thread("spinner", spin, NULL);
    else
        start_thread("waiter", await_events, is(argv[1], "timed") ? argv[1] : NULL);
    start_answering();
    // Only now: pthread_create blocks signals, and a blocked one is not dropped.
    if ((is(argv[1], "spinning") || is(argv[1], "timed")) && fork_helper())
        while (kill(getppid(), SIGHUP) == 0)
            usleep(200);
    keep_running(argv[1]);
    KEEP_FRAME();
}
