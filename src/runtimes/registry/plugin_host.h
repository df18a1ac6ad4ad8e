/* Calls into one plug-in, and serves its calls back. One that crashes is not called again. */
#pragma once

#include "base/guard.h"
#include "runtimes/registry/task_walk.h"

struct plugin_session {
    struct task_walk walk;
    const struct stackdump_plugin *plugin;
    void *state;                /* the plug-in's own; NULL if it did not find its runtime */
    enum guard_result *outcome; /* of the last call; shared with the tracer's process */
    struct runtime_context *context;
};

/* Calls the plug-in's `detect`. */
struct plugin_session *plugin_session_start(const struct stackdump_plugin *plugin,
                                            struct runtime_context *context);
/* False, with a warning, if the plug-in has failed. */
bool plugin_session_check(const struct plugin_session *session);
void plugin_session_free(struct plugin_session *session);
