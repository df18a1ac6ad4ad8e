/* A plug-in that suspends stackdump as it begins to capture the process a second time. */
#include <stackdump/plugin.h>

#include <signal.h>

static void *detect(struct stackdump_host *host)
{
    static int captures;
    (void)host;
    if (++captures == 2)
        raise(SIGSTOP);
    return NULL;
}

static void list(const void *state, struct stackdump_host *host)
{
    (void)state;
    (void)host;
}

const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "suspend", detect, list,
                                                  NULL};
