/*
 * A plug-in that suspends stackdump after its search, as it forks the tracer. With BEFORE_RETAKE it
 * does so as stackdump begins to capture the process a second time.
 */
#include <stackdump/plugin.h>

#include <pthread.h>
#include <signal.h>

#ifndef BEFORE_RETAKE
#define BEFORE_RETAKE 0
#endif

static void suspend_once(void)
{
    static int calls;
    if (calls++ == 0)
        raise(SIGSTOP);
}

static void *detect(struct stackdump_host *host)
{
    static int captures;
    (void)host;
    if (!BEFORE_RETAKE)
        pthread_atfork(suspend_once, NULL, NULL);
    else if (++captures == 2)
        suspend_once();
    return NULL;
}

static void list(const void *state, struct stackdump_host *host)
{
    (void)state;
    (void)host;
}

const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "suspend", detect, list,
                                                  NULL};
