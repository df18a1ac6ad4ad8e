#include "runtimes/rust/tokio.h"

#include "remote/page_cache.h"
#include "remote/record.h"
#include "remote/settled.h"
#include "runtimes/heap_search.h"
#include "runtimes/rust/futures.h"
#include "runtimes/rust/task_kinds.h"
#include "runtimes/rust/workers.h"
#include "tasks/claims.h"

#define REFERENCE_SHIFT 6
#define MAX_REFERENCES (1 << 24)

enum { IS_RUNNING = 1, IS_COMPLETE = 2, IS_NOTIFIED = 4 };

struct listing {
    struct process *process;
    struct task_walk *walk;
    struct page_cache cache;
    struct future_reader futures;
    struct task_kinds kinds;
    struct found_words found;
    struct claims threads; /* on the tasks that they may be polling */
    bool knows_threads;
    struct await_chain chain;
    uint64_t state;
};

static const struct task_kind *kind_at(struct listing *listing, uint64_t slot)
{
    uint64_t vtable = remote_word(&(struct remote){.memory = &listing->cache.memory}, slot);
    return vector_find(&listing->kinds.list, .vtable, vtable);
}

/*
 * READING_FINAL if there is no task. A freed one is complete, or has a pointer for
 * its state. One that has no owner is a copy on a stack, or a job for the blocking pool.
 */
static uint64_t read_task(void *context, size_t item)
{
    struct listing *listing = context;
    uint64_t slot = listing->found.addresses.items[item];
    struct remote memory = {.memory = &listing->cache.memory};
    const struct task_kind *kind = kind_at(listing, slot);
    uint64_t task = kind ? slot - kind->vtable_offset : 0;
    uint64_t state = remote_word(&memory, task);
    listing->state = IS_COMPLETE;
    if (!kind || state & IS_COMPLETE || (state >> REFERENCE_SHIFT) - 1 > MAX_REFERENCES ||
        remote_word(&memory, task + kind->owner.offset) - 1 > UINT32_MAX)
        return READING_FINAL;
    listing->state = state;
    uint64_t hash =
        hash_mix(remote_word(&memory, task + kind->id.offset), state & (IS_RUNNING | IS_NOTIFIED));
    listing->chain = (struct await_chain){.frames = listing->chain.frames};
    listing->chain.frames.count = 0;
    // While it runs, its future's state is that of an await which it has left.
    if (!(state & IS_RUNNING)) {
        Dwarf_Die stage = kind->stage.type;
        future_follow(&listing->futures, &stage, task + kind->stage.offset, &listing->chain);
    }
    VECTOR_EACH (frame, &listing->chain.frames)
        hash =
            hash_mix(hash_mix(hash, (uintptr_t)frame->frame.name.function), frame->frame.name.line);
    return reading_of(hash_mix(hash, listing->chain.joined));
}

/* The frames from a worker's call of the harness inwards have the task's address. */
static void index_thread(struct listing *listing, const struct thread *thread)
{
    const struct trace *trace = walk_trace(listing->walk, thread);
    struct arena arena = {0};
    uint64_t high = 0;
    size_t harnesses = 0;
    for (size_t i = 0; i + 1 < trace->frames.count; i++) {
        const char *name = rust_symbol_of(listing->futures.module, &trace->frames.items[i], &arena);
        bool is_harness = tokio_is_harness(name);
        // Further out the worker itself is a task of the blocking pool.
        if (harnesses && starts_with(name, "tokio::runtime::scheduler::"))
            break;
        harnesses += is_harness;
        high = is_harness ? trace->frames.items[i + 1].sp : high;
    }
    arena_free(&arena);
    uint64_t word, at = high ? align_up(trace->frames.items->sp, sizeof(at)) : 0;
    for (; at < high && memory_read_u64(&listing->walk->reader->memory, at, &word);
         at += sizeof(at))
        claim_add(&listing->threads, (struct claim){word, (uintptr_t)thread, CLAIM_EXCLUSIVE});
}

static const struct thread *thread_polling(struct listing *listing, uint64_t task)
{
    const struct copier *reader = listing->walk->reader;
    for (size_t i = 0; !listing->knows_threads && i < reader->thread_count; i++)
        if (reader->threads[i].consistent)
            index_thread(listing, &reader->threads[i]);
    listing->knows_threads = true;
    return (const struct thread *)(uintptr_t)claims_holder(&listing->threads, task, 0);
}

static uint64_t key_of(struct listing *listing, const struct task_kind *kind, uint64_t task)
{
    return kind->id.offset ? remote_word(&(struct remote){.memory = &listing->cache.memory},
                                         task + kind->id.offset)
                           : task;
}

static void describe_wait(struct listing *listing, const struct task_kind *kind,
                          struct found_task *found, struct task_link *link)
{
    const struct await_chain *chain = &listing->chain;
    const struct task_kind *joined =
        chain->joined ? kind_at(listing, chain->joined + kind->vtable_offset) : NULL;
    struct wait *wait = &found->wait;
    bool sleeps = ends_with(chain->leaf, "::Sleep");
    wait_set(wait,
             sleeps          ? WAIT_TIME
             : chain->joined ? WAIT_TASK
                             : WAIT_EVENT,
             sleeps          ? "sleep"
             : chain->joined ? "task"
                             : "future",
             "awaiting {object}");
    wait_may_end(wait, BY_TIMEOUT, sleeps || chain->is_timed);
    wait->object = walk_keep(listing->walk, chain->leaf);
    *link = (struct task_link){joined ? key_of(listing, joined, chain->joined) : 0};
    found->holders = link;
    found->holder_count = joined != NULL;
}

static bool add_task(void *context, size_t item, bool is_settled)
{
    struct listing *listing = context;
    if (listing->state & IS_COMPLETE)
        return true;
    uint64_t slot = listing->found.addresses.items[item];
    const struct task_kind *kind = kind_at(listing, slot);
    struct await_chain *chain = &listing->chain;
    uint64_t task = slot - kind->vtable_offset;
    size_t count = is_settled ? chain->frames.count : 0;
    for (size_t inner = 0, outer = count; inner + 1 < outer; inner++) {
        struct script_frame frame = chain->frames.items[--outer];
        chain->frames.items[outer] = chain->frames.items[inner];
        chain->frames.items[inner] = frame;
    }
    enum fiber_state state = !is_settled                    ? FIBER_STATE_UNKNOWN
                             : listing->state & IS_RUNNING  ? FIBER_RUNNING
                             : chain->is_new                ? FIBER_NEW
                             : listing->state & IS_NOTIFIED ? FIBER_RUNNABLE
                                                            : FIBER_PARKED;
    const struct thread *thread = state == FIBER_RUNNING ? thread_polling(listing, task) : NULL;
    struct found_task found = {
        .task = {.runtime = TOKIO_LABEL,
                 .state = state,
                 .certain = is_settled,
                 .why = !is_settled              ? "it kept running while it was read"
                        : state == FIBER_RUNNING ? NULL
                                                 : "its future is not an async function"},
        .key = key_of(listing, kind, task),
        .id_style = kind->id.offset ? ID_NUMBER : ID_ADDRESS,
        .thread.inner_tid = thread ? thread->inner_tid : 0,
        .is_current = thread,
        .holds_up_loop = true,
        .frames = chain->frames.items,
        .frame_count = count,
        .is_checked = true,
    };
    struct task_link link;
    if (state == FIBER_PARKED && chain->leaf)
        describe_wait(listing, kind, &found, &link);
    return walk_add(listing->walk, &found);
}

void tokio_add_tasks(struct process *process, struct task_walk *walk, struct module *module)
{
    struct listing listing = {process, walk, .futures = {module, &listing.cache.memory}};
    page_cache_init(&listing.cache, &process->target->memory);
    IN_MODULE (module, GUARD_DEBUG_INFO)
        tokio_find_task_kinds(module, &process->target->memory, &listing.kinds);
    if (!listing.kinds.list.count || listing.kinds.lacks_types)
        warnings_add(
            walk->warnings, WARNING_NOTE, "runtime_unsupported",
            "%s has tokio in it, but tasks that are not running are missing, for want of its "
            "types: build it with debug = true in Cargo's profile, and keep the debug information",
            path_basename(module->path));
    struct hash_map vtables = {0};
    VECTOR_EACH (kind, &listing.kinds.list)
        hash_map_put(&vtables, kind->vtable, 0);
    vector_sort_by(&listing.kinds.list, .vtable);
    heap_search(process, walk->warnings, &vtables, "tokio's tasks", &listing.found);
    IN_MODULE (module, GUARD_DEBUG_INFO)
        read_settled((struct settling){read_task, &listing, listing.found.addresses.count,
                                       &listing.cache, add_task});
    hash_map_free(&vtables);
    vector_free(&listing.threads.list);
    vector_free(&listing.chain.frames);
    vector_free(&listing.found.addresses);
    vector_free(&listing.kinds.list);
    future_reader_free(&listing.futures);
    page_cache_free(&listing.cache);
}
