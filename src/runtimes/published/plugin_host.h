/* Calls into one plug-in, and serves its calls back. One that crashes is not called again. */
#pragma once

#include "base/guard.h"
#include "runtimes/published/published_task.h"

/* Set the first three. */
struct plugin_session {
    const char *path;
    const struct stackdump_plugin *plugin;
    struct process *process;
    void *state; /* the plug-in's own */
};

/* Calls the plug-in's `detect`. False, with a warning, if there is nothing more to call. */
bool plugin_session_start(struct plugin_session *session);
void plugin_session_walk(struct plugin_session *session, struct task_walk *walk);
void plugin_session_end(struct plugin_session *session);
