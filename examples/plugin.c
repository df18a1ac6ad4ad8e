/*
 * A plug-in that shows the coroutines of the toy interpreter in interpreter.c.
 *
 *     cc -shared -fPIC plugin.c -o toy.so
 *     cc interpreter.c -o interpreter && ./interpreter &
 *     stackdump --plugin toy.so $!
 */
#include "interpreter.h"

#include <stackdump/plugin.h>

#define MAX_DEPTH 64
#define MAX_NAME 64

struct frame_names {
    char function[MAX_NAME];
    char file[MAX_NAME];
};

/* Pointers in the structures are the target's, and can only be read through the host. */
static int fetch(struct stackdump_host *host, const void *pointer, void *copy, size_t size)
{
    return host->read(host, (uintptr_t)pointer, copy, size);
}

static const char *fetch_name(struct stackdump_host *host, const char *pointer, char *copy)
{
    return host->read_string(host, (uintptr_t)pointer, copy, MAX_NAME) ? copy : NULL;
}

/* The state is just the address of the list's head. */
static void *detect(struct stackdump_host *host)
{
    return (void *)(uintptr_t)host->find_symbol(host, NULL, "all_coroutines");
}

static int add_coroutine(struct stackdump_host *host, const struct coroutine *coroutine)
{
    char name[MAX_NAME];
    struct stackdump_frame frames[MAX_DEPTH];
    struct frame_names names[MAX_DEPTH];
    struct stackdump_task task = {
        .size = sizeof(task),
        .id = coroutine->id,
        .name = fetch_name(host, coroutine->name, name),
        .state = coroutine->awaited ? STACKDUMP_TASK_PARKED : STACKDUMP_TASK_RUNNABLE,
        .frames = frames,
    };

    for (struct call call = {.caller = coroutine->innermost}; call.caller; task.frame_count++) {
        if (task.frame_count == MAX_DEPTH || !fetch(host, call.caller, &call, sizeof(call))) {
            task.flags |= STACKDUMP_TASK_FRAMES_MISSING;
            break;
        }
        frames[task.frame_count] = (struct stackdump_frame){
            .size = sizeof(struct stackdump_frame),
            .function = fetch_name(host, call.function, names[task.frame_count].function),
            .file = fetch_name(host, call.file, names[task.frame_count].file),
            .line = call.line,
        };
    }

    struct coroutine awaited;
    if (coroutine->awaited && fetch(host, coroutine->awaited, &awaited, sizeof(awaited))) {
        task.wait_kind = "await";
        task.wait_holder = awaited.id;
    }
    return host->add_task(host, &task);
}

static void list(const void *state, struct stackdump_host *host)
{
    struct coroutine coroutine;
    if (!fetch(host, state, &coroutine.next, sizeof(coroutine.next)))
        return;
    while (coroutine.next) {
        if (!fetch(host, coroutine.next, &coroutine, sizeof(coroutine))) {
            host->warn(host, "the list of coroutines has a broken link");
            return;
        }
        if (!add_coroutine(host, &coroutine))
            return;
    }
}

const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "toy", detect, list,
                                                  NULL};
