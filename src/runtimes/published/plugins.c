/* The runtime behind --plugin. */
#include "runtimes/published/plugin_file.h"
#include "runtimes/published/plugin_host.h"

struct plugins {
    VECTOR(struct plugin_session) sessions;
};

static void start_plugin(struct plugins *plugins, struct plugin_session session)
{
    AUTO_ERROR struct error *error = plugin_file_load(session.path, &session.plugin);
    if (error) {
        warnings_add(session.process->warnings, WARNING_INCOMPLETE, "plugin_failed", "%s",
                     error->message);
        return;
    }
    VECTOR_EACH (other, &plugins->sessions)
        if (other->plugin == session.plugin)
            return;
    if (plugin_session_start(&session))
        vector_push(&plugins->sessions, session);
}

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    const struct runtime_options *options = process->options;
    if (!options->plugin_count || options->fibers == FIBERS_NONE)
        return NULL;
    struct plugins *plugins = xcalloc(1, sizeof(*plugins));
    for (size_t i = 0; i < options->plugin_count; i++)
        start_plugin(plugins, (struct plugin_session){options->plugins[i], NULL, process});
    return plugins;
}

static void walk_plugins(void *state, struct task_walk *walk)
{
    struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions)
        plugin_session_walk(session, walk);
}

static void destroy(void *state)
{
    struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions)
        plugin_session_end(session);
    vector_free(&plugins->sessions);
    free(plugins);
}

const struct runtime plugin_runtime = {
    .detect = detect,
    .steps = {.copy = walk_plugins, .follows_pointers = true},
    .destroy = destroy,
};
