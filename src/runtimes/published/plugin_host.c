#include "runtimes/published/plugin_host.h"

#include "base/clock.h"

#include <sys/mman.h>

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

    /* In the last run, for after the call: see keep_task. */
    VECTOR(struct published_task) kept;
    struct arena arena;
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

/*
 * The last run's tasks are visited only once the plug-in has returned. Were they visited inside the
 * guard, a wild string or the deadline would abandon the report's own tables half-way.
 */
static bool keep_task(struct host *host, struct published_task published)
{
    struct stackdump_task *task = &published.task;
    struct arena *arena = &host->arena;
    task->name = arena_strdup(arena, task->name);
    task->wait_kind = arena_strdup(arena, task->wait_kind);
    task->wait_name = arena_strdup(arena, task->wait_name);
    VECTOR_EACH (frame, &host->frames) {
        frame->function = arena_strdup(arena, frame->function);
        frame->file = arena_strdup(arena, frame->file);
    }
    if (task->frame_count)
        task->frames = arena_copy(arena, task->frames, task->frame_count * sizeof(*task->frames));
    vector_push(&host->kept, published);
    return host->kept.count <= MAX_TASKS;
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
    host->ended = !(host->walk->pass == PASS_FINAL ? keep_task(host, published)
                                                   : add_published_task(host->walk, &published));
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

static void call_detect(void *argument)
{
    struct host *host = argument;
    host->session->state = host->session->plugin->detect(&host->public);
}

static void call_list(void *argument)
{
    struct host *host = argument;
    host->session->plugin->list(host->session->state, &host->public);
}

static void call_destroy(void *argument)
{
    struct plugin_session *session = argument;
    session->plugin->destroy(session->state);
}

/* Half of the time that is left, so that the rest of the report is still made. */
static void call_guarded(struct plugin_session *session, void (*call)(void *), void *argument)
{
    int64_t now = clock_now();
    int64_t deadline = now + MAX((session->process->deadline - now) / 2, 100 * MILLISECOND);
    *session->outcome = guard_run(deadline, call, argument);
}

bool plugin_session_check(const struct plugin_session *session)
{
    enum guard_result outcome = *session->outcome;
    if (outcome != GUARD_DONE)
        warnings_add(session->process->warnings, WARNING_INCOMPLETE, "plugin_failed",
                     "the plug-in %s %s, so its tasks are missing", session->plugin->name,
                     outcome == GUARD_TOO_SLOW  ? "did not return in time"
                     : outcome == GUARD_TOO_BIG ? "took too much memory"
                                                : "crashed");
    return outcome == GUARD_DONE;
}

void plugin_session_walk(struct plugin_session *session, struct task_walk *walk)
{
    if (*session->outcome != GUARD_DONE)
        return;
    struct host host = new_host(session, &walk->reader->memory, walk->warnings);
    host.walk = walk;
    /* A tracer that is a thread cannot be guarded. The rehearsal has passed, at least. */
    if (gettid() == getpid())
        call_guarded(session, call_list, &host);
    else
        call_list(&host);
    for (size_t i = 0; *session->outcome == GUARD_DONE && i < host.kept.count; i++)
        if (!add_published_task(walk, &host.kept.items[i]))
            break;
    vector_free(&host.kept);
    arena_free(&host.arena);
    vector_free(&host.frames);
    hash_map_free(&host.ids);
}

struct plugin_session *plugin_session_start(const struct stackdump_plugin *plugin,
                                            struct process *process)
{
    struct plugin_session *session = xmalloc(sizeof(*session));
    *session = (struct plugin_session){.plugin = plugin, .process = process};
    void *shared = mmap(NULL, sizeof(*session->outcome), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        abort(); /* as xmalloc does */
    session->outcome = shared;
    struct host host = new_host(session, &process->target->memory, process->warnings);
    call_guarded(session, call_detect, &host);
    return session;
}

void plugin_session_free(struct plugin_session *session)
{
    if (session->state && *session->outcome == GUARD_DONE && session->plugin->destroy)
        guard_run(clock_now() + SECOND, call_destroy, session);
    munmap(session->outcome, sizeof(*session->outcome));
    free(session);
}
