/* Two deadlocks in the C library's own waits: a join, and malloc inside a signal handler. */
#include "target.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

static void *take_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    return unused;
}

static void *join_waiter(void *unused)
{
    pthread_t waiter;
    pthread_mutex_lock(&lock);
    CHECK(pthread_create(&waiter, NULL, take_lock, NULL) == 0);
    pthread_join(waiter, NULL);
    return unused;
}

static void allocate(int number)
{
    kept = malloc((size_t)number * 5000); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

/* malloc_stats writes while it holds an arena, and the pipe answers with a signal. */
static void *allocate_in_handler(void *unused)
{
    int ends[2];
    signal(SIGPIPE, allocate);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    malloc_stats();
    return unused;
}

FRAME static void inner(void)
{
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    CHECK(read(STDIN_FILENO, &(char){0}, 1) >= 0); // line: inner
}

FRAME static void outer(void)
{
    inner(); // line: outer
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    pthread_t thread;
    mallopt(M_ARENA_MAX, 1);
    CHECK(pthread_create(&thread, NULL, argc > 1 && argv[1] ? allocate_in_handler : join_waiter,
                         NULL) == 0);
    outer();
}
