/* The runtime behind --plugin. */
#include "runtimes/published/plugin_file.h"
#include "runtimes/published/plugin_host.h"

struct plugins {
    VECTOR(struct plugin_session *) sessions;
};

static bool is_running(const struct plugins *plugins, const struct stackdump_plugin *plugin)
{
    VECTOR_EACH (session, &plugins->sessions) {
        if ((*session)->plugin == plugin)
            return true;
    }
    return false;
}

static void start_plugin(struct plugins *plugins, const char *path, struct process *process)
{
    const struct stackdump_plugin *plugin;
    AUTO_ERROR struct error *error = plugin_file_load(path, &plugin);
    if (error) {
        warnings_add(process->warnings, WARNING_INCOMPLETE, "plugin_failed", "%s", error->message);
        return;
    }
    if (is_running(plugins, plugin))
        return;
    struct plugin_session *session = plugin_session_start(plugin, process);
    if (session->state) {
        vector_push(&plugins->sessions, session);
        return;
    }
    if (plugin_session_check(session))
        warnings_add(process->warnings, WARNING_NOTE, "plugin_unused",
                     "the plug-in %s did not find its runtime in this process", plugin->name);
    plugin_session_free(session);
}

static void *detect(struct process *process)
{
    const struct runtime_options *options = process->options;
    if (!options->plugin_count || options->fibers == FIBERS_NONE)
        return NULL;
    struct plugins *plugins = xcalloc(1, sizeof(*plugins));
    for (size_t i = 0; i < options->plugin_count; i++)
        start_plugin(plugins, options->plugins[i], process);
    return plugins;
}

static void walk_plugins(void *state, struct task_walk *walk)
{
    struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions) {
        plugin_session_walk(*session, walk);
        if (walk->pass == PASS_FINAL)
            plugin_session_check(*session);
    }
}

static void destroy(void *state)
{
    struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions)
        plugin_session_free(*session);
    vector_free(&plugins->sessions);
    free(plugins);
}

const struct runtime plugin_runtime = {
    .detect = detect,
    .walk = walk_plugins,
    .follows_pointers = true,
    .destroy = destroy,
};
