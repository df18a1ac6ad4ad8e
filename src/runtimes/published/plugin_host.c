#include "runtimes/published/plugin_host.h"

#include "base/clock.h"
#include "runtimes/published/plugin_file.h"

#define MAX_FRAMES 1000000

struct host {
    struct stackdump_host public;
    struct plugin_session *session;
    struct memory *memory;
    struct warnings *warnings;
    struct task_walk *walk; /* NULL in `detect` */
    VECTOR(struct stackdump_frame) frames;
    struct hash_map ids;
    bool ended;
};

static struct host *host_of(struct stackdump_host *public)
{
    return CONTAINER_OF(public, struct host, public);
}

static int host_read(struct stackdump_host *public, uint64_t address, void *buffer, size_t size)
{
    return memory_read(host_of(public)->memory, address, buffer, size);
}

static int host_read_string(struct stackdump_host *public, uint64_t address, char *buffer,
                            size_t size)
{
    return size && memory_read_string(host_of(public)->memory, address, buffer, size);
}

static uint64_t host_find_symbol(struct stackdump_host *public, const char *module_name,
                                 const char *name)
{
    struct host *host = host_of(public);
    if (host->walk || !name)
        return 0;
    const struct module_set *modules = host->session->process->modules;
    struct symbol_match match;
    if (!module_name && module_set_find_export(modules, name, &match))
        return match.address;
    struct module *module =
        module_name ? module_set_named(modules, module_name) : module_set_executable(modules);
    bool found = module && (module_find_export(module, name, &match) ||
                            module_find_symbol(module, name, &match));
    return found ? match.address : 0;
}

/* Copies a struct of the plug-in's, which may be older or newer than ours. Returns its size. */
static uint32_t copy_sized(void *ours, size_t our_size, const void *theirs)
{
    uint32_t size;
    memcpy(&size, theirs, sizeof(size));
    memset(ours, 0, our_size);
    memcpy(ours, theirs, MIN(size, our_size));
    return size;
}

static void copy_frames(struct host *host, struct stackdump_task *task)
{
    const char *next = (const char *)task->frames;
    host->frames.count = 0;
    while (next && host->frames.count < MIN(task->frame_count, MAX_FRAMES)) {
        struct stackdump_frame frame;
        uint32_t size = copy_sized(&frame, sizeof(frame), next);
        if (size <= offsetof(struct stackdump_frame, function))
            break;
        vector_push(&host->frames, frame);
        next += size;
    }
    if (host->frames.count < task->frame_count)
        task->flags |= STACKDUMP_TASK_FRAMES_MISSING;
    task->frames = host->frames.items;
    task->frame_count = host->frames.count;
}

static void host_warn(struct stackdump_host *public, const char *message)
{
    struct host *host = host_of(public);
    if (message)
        warnings_add(host->warnings, WARNING_INCOMPLETE, "plugin_warning", "plug-in %s: %s",
                     host->session->plugin->name, message);
}

static int host_add_task(struct stackdump_host *public, const struct stackdump_task *task)
{
    struct host *host = host_of(public);
    if (!host->walk || host->ended)
        return 0;
    struct published_task published = {.runtime = host->session->plugin->name};
    copy_sized(&published.task, sizeof(published.task), task);
    /* This also ends a walk over a list that runs in a cycle. */
    if (!published.task.id || hash_map_find(&host->ids, published.task.id)) {
        host_warn(public, published.task.id ? "it gave a task twice, so the rest are missing"
                                            : "it gave a task without a size or an id");
        host->ended = true;
        return 0;
    }
    hash_map_put(&host->ids, published.task.id, 0);
    copy_frames(host, &published.task);
    host->ended = !add_published_task(host->walk, &published);
    return !host->ended;
}

static struct host new_host(struct plugin_session *session, struct memory *memory,
                            struct warnings *warnings)
{
    struct stackdump_host public = {
        .size = sizeof(public),
        .elf_machine = session->process->target->arch->elf_machine,
        .read = host_read,
        .read_string = host_read_string,
        .find_symbol = host_find_symbol,
        .add_task = host_add_task,
        .warn = host_warn,
    };
    return (struct host){public, session, memory, warnings};
}

/* It gets half of the time that is left, so that the rest of the report is still made. */
static bool enter_plugin(const struct plugin_session *session)
{
    int64_t now = clock_now();
    int64_t deadline = now + MAX((session->process->deadline - now) / 2, 100 * MILLISECOND);
    enum guard_result result = guard_enter(plugin_file_subject(session->path), deadline);
    if (result != GUARD_OPEN)
        warnings_add(session->process->warnings, WARNING_INCOMPLETE, "plugin_failed",
                     "the plug-in %s %s, so its tasks are missing", session->plugin->name,
                     result == GUARD_TOO_SLOW  ? "did not return in time"
                     : result == GUARD_TOO_BIG ? "took too much memory"
                                               : "crashed");
    return result == GUARD_OPEN;
}

bool plugin_session_start(struct plugin_session *session)
{
    struct process *process = session->process;
    struct host host = new_host(session, &process->target->memory, process->warnings);
    if (!enter_plugin(session))
        return false;
    session->state = session->plugin->detect(&host.public);
    guard_leave();
    if (!session->state)
        warnings_add(process->warnings, WARNING_NOTE, "plugin_unused",
                     "the plug-in %s did not find its runtime in this process",
                     session->plugin->name);
    return session->state;
}

void plugin_session_walk(struct plugin_session *session, struct task_walk *walk)
{
    struct host host = new_host(session, &walk->reader->memory, walk->warnings);
    host.walk = walk;
    if (!enter_plugin(session))
        return;
    session->plugin->list(session->state, &host.public);
    guard_leave();
    vector_free(&host.frames);
    hash_map_free(&host.ids);
}

void plugin_session_end(struct plugin_session *session)
{
    if (!session->plugin->destroy || !enter_plugin(session))
        return;
    session->plugin->destroy(session->state);
    guard_leave();
}
