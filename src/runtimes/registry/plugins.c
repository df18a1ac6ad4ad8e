/* The provider behind --plugin. */
#include "runtimes/registry/plugin_file.h"
#include "runtimes/registry/plugin_host.h"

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

static void start_plugin(struct plugins *plugins, const char *path, struct runtime_context *context)
{
    const struct stackdump_plugin *plugin;
    AUTO_ERROR struct error *error = plugin_file_load(path, &plugin);
    if (error) {
        warnings_add(context->warnings, WARNING_INCOMPLETE, "plugin_failed", "%s", error->message);
        return;
    }
    if (is_running(plugins, plugin))
        return;
    struct plugin_session *session = plugin_session_start(plugin, context);
    if (session->state) {
        vector_push(&plugins->sessions, session);
        return;
    }
    if (plugin_session_check(session))
        warnings_add(context->warnings, WARNING_NOTE, "plugin_unused",
                     "the plug-in %s did not find its runtime in this process", plugin->name);
    plugin_session_free(session);
}

static void *detect(struct runtime_context *context)
{
    const struct runtime_options *options = context->options;
    if (!options->plugin_count || options->fibers == FIBERS_NONE)
        return NULL;
    struct plugins *plugins = xcalloc(1, sizeof(*plugins));
    for (size_t i = 0; i < options->plugin_count; i++)
        start_plugin(plugins, options->plugins[i], context);
    return plugins;
}

static size_t prepare(void *state, struct runtime_context *context)
{
    struct plugins *plugins = state;
    size_t bytes = 0;
    VECTOR_EACH (session, &plugins->sessions)
        bytes += task_walk_rehearse(&(*session)->walk, context);
    return bytes;
}

static void copy(const void *state, struct copier *copier)
{
    const struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions) {
        if (*(*session)->outcome == GUARD_DONE)
            task_walk_copy(&(*session)->walk, copier);
    }
}

static void list(void *state, struct runtime_context *context, struct tasks *tasks)
{
    struct plugins *plugins = state;
    VECTOR_EACH (session, &plugins->sessions) {
        task_walk_list(&(*session)->walk, context, tasks);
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

const struct provider plugin_provider = {
    .name = "plugin",
    .detect = detect,
    .prepare = prepare,
    .copy = copy,
    .list = list,
    .destroy = destroy,
};
