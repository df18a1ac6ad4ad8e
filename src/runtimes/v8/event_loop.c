#include "runtimes/v8/event_loop.h"

#include "base/clock.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/properties.h"
#include "runtimes/v8/thread_pool.h"

#define WORD sizeof(uint64_t)
#define MOST_HANDLES 1000000

/* From libuv's include/uv.h and uv/unix.h, which are its binary interface. */
enum { LOOP_HANDLES = 16, LOOP_REQUESTS = 32 };
enum { HANDLE_LOOP = 8, HANDLE_TYPE = 16, HANDLE_LINKS = 32, HANDLE_FLAGS = 88 };
enum { PROCESS_PID = 104, STREAM_FD = 184, STREAM_ON_CONNECTION = 224 };
enum { CLOSING = 1, CLOSED = 2, ACTIVE = 4, REFERENCED = 8 };
enum { UV_ASYNC = 1, UV_CHECK, UV_FS_EVENT, UV_FS_POLL, UV_IDLE = 6, UV_PIPE, UV_POLL };
enum { UV_PROCESS = 10, UV_TCP = 12, UV_TIMER, UV_TTY, UV_UDP, UV_SIGNAL };

static const char *const handle_kinds[] = {
    [UV_ASYNC] = "worker or message port",
    [UV_FS_EVENT] = "file watcher",
    [UV_FS_POLL] = "file watcher",
    [UV_IDLE] = "immediate",
    [UV_PIPE] = "pipe",
    [UV_POLL] = "polled descriptor",
    [UV_PROCESS] = "child process",
    [UV_TCP] = "TCP connection",
    [UV_TIMER] = "timer",
    [UV_TTY] = "terminal",
    [UV_UDP] = "UDP socket",
    [UV_SIGNAL] = "signal handler",
};

uint64_t js_pending_callback(struct v8_heap *heap, uint64_t timer)
{
    uint64_t next = v8_as(heap, v8_object(v8_property(heap, timer, "_idleNext")), TYPE_OBJECT);
    return next && v8_object(v8_property(heap, next, "_idlePrev")) == timer
               ? v8_object(v8_property(heap, timer, "_onTimeout"))
               : 0;
}

/* Nothing exported points to it, but the thread that runs it does. Its ring of handles tells it. */
static uint64_t find_loop(const struct remote *remote, const struct maps *maps, struct span stack)
{
    // A blocking call runs a loop of its own, further in.
    for (size_t at = align_down(stack.size, WORD); at >= WORD; at -= WORD) {
        uint64_t loop = record_word(stack, at - WORD);
        const struct mapping *mapping = loop % WORD ? NULL : maps_find(maps, loop);
        uint64_t links =
            mapping && mapping->writable ? remote_word(remote, loop + LOOP_HANDLES) : 0;
        if (links % WORD == 0 && links != loop + LOOP_HANDLES && maps_find(maps, links) &&
            remote_word(remote, links + WORD) == loop + LOOP_HANDLES &&
            remote_word(remote, links - HANDLE_LINKS + HANDLE_LOOP) == loop)
            return loop;
    }
    return 0;
}

static struct keeper keeper_of(const struct remote *remote, uint64_t handle, uint32_t type)
{
    struct keeper keeper = {type < ARRAY_SIZE(handle_kinds) ? handle_kinds[type] : NULL};
    keeper.kind = keeper.kind ?: "handle";
    keeper.has_fd = type == UV_TCP || type == UV_PIPE || type == UV_TTY;
    keeper.fd = keeper.has_fd ? (uint32_t)remote_word(remote, handle + STREAM_FD) : 0;
    if (keeper.has_fd && remote_word(remote, handle + STREAM_ON_CONNECTION))
        keeper.kind = type == UV_TCP ? "TCP listener" : "Unix listener";
    keeper.has_fd &= keeper.fd <= INT32_MAX;
    keeper.inner_pid = type == UV_PROCESS ? (pid_t)remote_word(remote, handle + PROCESS_PID) : 0;
    return keeper;
}

static struct source_place place_of(struct v8_heap *heap, struct task_walk *walk, uint64_t closure,
                                    struct hash_map *places)
{
    uint64_t shared = v8_member(heap, v8_as(heap, closure, TYPE_FUNCTION), FUNCTION_SHARED);
    const struct source_place *known = hash_map_pointer(places, shared);
    if (known)
        return *known;
    const struct js_function *function = js_function_at(heap, shared);
    struct code_name name = function ? js_bytecode_place(heap, function, ENTRY_OFFSET)
                                     : js_uncompiled_place(heap, shared);
    struct source_place place = {walk_keep(walk, name.function), walk_keep(walk, name.file),
                                 name.line};
    hash_map_put(places, shared, (uintptr_t)arena_copy(&heap->arena, &place, sizeof(place)));
    return place;
}

/* Each worker has a class of its own for them. Nothing tells which is the main thread's. */
static bool are_of_one_loop(struct v8_heap *heap, const struct v8_census *census)
{
    uint64_t first = 0;
    VECTOR_EACH (timer, &census->timers.addresses) {
        uint64_t prototype = v8_member(heap, v8_member(heap, *timer, OBJECT_MAP), MAP_PROTOTYPE);
        if (js_pending_callback(heap, *timer) && (first = first ?: prototype) != prototype)
            return false;
    }
    return true;
}

/* The main loop's clock starts a moment after its process, and a worker's at any time. */
static void add_timers(struct v8_heap *heap, const struct v8_census *census,
                       const struct target *target, struct task_walk *walk)
{
    struct hash_map places = {0};
    bool has_one_loop = are_of_one_loop(heap, census);
    int64_t age = clock_read(CLOCK_REALTIME) - target->identity.start_time;
    VECTOR_EACH (timer, &census->timers.addresses) {
        uint64_t callback = js_pending_callback(heap, *timer);
        if (!callback || v8_value(heap, v8_property(heap, *timer, "refed")) != 1)
            continue;
        double length = v8_value(heap, v8_property(heap, *timer, "_idleTimeout"));
        double due = v8_value(heap, v8_property(heap, *timer, "_idleStart")) + length;
        if (!(length >= 0 && length <= due && due < (double)(INT64_MAX / MILLISECOND)))
            continue;
        struct keeper keeper = {
            v8_value(heap, v8_property(heap, *timer, "_repeat")) > 0 ? "interval" : "timer",
            .length = (int64_t)(length * MILLISECOND), .has_due = has_one_loop && !target->core};
        keeper.due = keeper.has_due ? MAX((int64_t)(due * MILLISECOND) - age, 0) : 0;
        keeper.callback = place_of(heap, walk, callback, &places);
        vector_push(&walk->tasks->kept_alive_by, keeper);
    }
    hash_map_free(&places);
}

void js_list_keepers(struct v8_heap *heap, const struct v8_census *census, struct process *process,
                     struct task_walk *walk)
{
    const struct remote *remote = &heap->remote;
    uint64_t loop = 0;
    for (size_t i = 0; i < walk->reader->thread_count; i++)
        if (walk->reader->threads[i].tid == process->target->identity.pid)
            loop = find_loop(remote, process->maps,
                             stack_in_use(process, &walk->reader->threads[i], &heap->arena));
    bool has_timers = false;
    AUTO_VECTOR(struct keeper) handles = {0};
    uint64_t links = loop ? remote_word(remote, loop + LOOP_HANDLES) : 0;
    for (size_t i = 0; i < MOST_HANDLES; i++, links = remote_word(remote, links)) {
        uint64_t handle = links - HANDLE_LINKS;
        if (!links || links == loop + LOOP_HANDLES ||
            remote_word(remote, handle + HANDLE_LOOP) != loop)
            break;
        uint32_t type = (uint32_t)remote_word(remote, handle + HANDLE_TYPE);
        if ((remote_word(remote, handle + HANDLE_FLAGS) &
             (CLOSING | CLOSED | ACTIVE | REFERENCED)) != (ACTIVE | REFERENCED))
            continue;
        // All of a script's timers share one of libuv's.
        if (type != UV_TIMER || has_timers)
            vector_push(&handles, keeper_of(remote, handle, type));
        has_timers |= type == UV_TIMER;
    }
    if (has_timers)
        add_timers(heap, census, process->target, walk);
    VECTOR_EACH (handle, &handles)
        vector_push(&walk->tasks->kept_alive_by, *handle);
    uint32_t requests = loop ? (uint32_t)remote_word(remote, loop + LOOP_REQUESTS) : 0;
    for (uint32_t i = 0; i < MIN(requests, MOST_HANDLES); i++)
        vector_push(&walk->tasks->kept_alive_by, (struct keeper){"request"});
    if (requests > 1)
        uv_observe_thread_pool(process, walk, remote, loop);
}
