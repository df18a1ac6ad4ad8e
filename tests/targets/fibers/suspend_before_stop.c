/* A plug-in that suspends stackdump after its search, as it forks the tracer. */
#include <stackdump/plugin.h>

#include <pthread.h>
#include <signal.h>

static void suspend_once(void)
{
    static int forks;
    if (forks++ == 0)
        raise(SIGSTOP);
}

static void *detect(struct stackdump_host *host)
{
    (void)host;
    pthread_atfork(suspend_once, NULL, NULL);
    return NULL;
}

static void list(const void *state, struct stackdump_host *host)
{
    (void)state;
    (void)host;
}

const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "suspend", detect, list,
                                                  NULL};
