/* Calls into one plug-in, and serves its calls back. One that crashes is not called again. */
#pragma once

#include "base/guard.h"
#include "runtimes/published/published_task.h"

struct plugin_session {
    const struct stackdump_plugin *plugin;
    void *state;                /* the plug-in's own; NULL if it did not find its runtime */
    enum guard_result *outcome; /* of the last call; shared with the tracer's process */
    struct process *process;
};

/* Calls the plug-in's `detect`. */
struct plugin_session *plugin_session_start(const struct stackdump_plugin *plugin,
                                            struct process *process);
/* Calls its `list`, unless it has failed. */
void plugin_session_walk(struct plugin_session *session, struct task_walk *walk);
/* False, with a warning, if the plug-in has failed. */
bool plugin_session_check(const struct plugin_session *session);
void plugin_session_free(struct plugin_session *session);
