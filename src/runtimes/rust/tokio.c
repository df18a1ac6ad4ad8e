#include "runtimes/rust/tokio.h"

#include "base/clock.h"
#include "remote/page_cache.h"
#include "remote/record.h"
#include "runtimes/heap_search.h"
#include "runtimes/rust/futures.h"
#include "runtimes/rust/task_kinds.h"

#define BATCH 512
#define ROUNDS 4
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
    struct hash_map threads; /* by the tasks that they may be polling; NULL where several may */
    bool knows_threads;
    struct await_chain chain;
    uint64_t state;
};

static const struct task_kind *kind_at(struct listing *listing, uint64_t slot)
{
    uint64_t vtable = remote_word(&(struct remote){.memory = &listing->cache.memory}, slot);
    size_t after = vector_upper_bound(&listing->kinds.list, vtable);
    return after && listing->kinds.list.items[after - 1].vtable == vtable
               ? &listing->kinds.list.items[after - 1]
               : NULL;
}

/*
 * Gives a hash of the task, or 0 if there is none. A freed one is complete, or has a pointer for
 * its state. One that has no owner is a copy on a stack, or a job for the blocking pool.
 */
static uint64_t read_task(struct listing *listing, uint64_t slot)
{
    struct remote memory = {.memory = &listing->cache.memory};
    const struct task_kind *kind = kind_at(listing, slot);
    uint64_t task = kind ? slot - kind->vtable_offset : 0;
    uint64_t state = listing->state = remote_word(&memory, task);
    if (!kind || state & IS_COMPLETE || (state >> REFERENCE_SHIFT) - 1 > MAX_REFERENCES ||
        remote_word(&memory, task + kind->owner.offset) - 1 > UINT32_MAX)
        return 0;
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
    return hash_mix(hash, listing->chain.joined) | 1;
}

/* The frames from a worker's call of the harness inwards have the task's address. */
static void index_thread(struct listing *listing, const struct thread *thread)
{
    const struct trace *trace = walk_trace(listing->walk, thread);
    struct arena arena = {0};
    uint64_t high = 0;
    size_t harnesses = 0;
    for (size_t i = 0; i + 1 < trace->frames.count; i++) {
        const char *symbol = module_symbol_at(
            listing->futures.module, trace_frame_address(&trace->frames.items[i]), &arena, NULL);
        bool is_harness =
            symbol && (strstr(symbol, "4task7harness") || strstr(symbol, "4task3raw4poll"));
        // Further out the worker itself is a task of the blocking pool.
        if (symbol && harnesses && strstr(symbol, "9scheduler"))
            break;
        harnesses += is_harness;
        high = is_harness ? trace->frames.items[i + 1].sp : high;
    }
    arena_free(&arena);
    uint64_t word, at = high ? align_up(trace->frames.items->sp, sizeof(at)) : 0;
    for (; at < high && memory_read_u64(&listing->walk->reader->memory, at, &word);
         at += sizeof(at)) {
        const uint64_t *known = hash_map_find(&listing->threads, word);
        hash_map_put(&listing->threads, word,
                     known && *known != (uintptr_t)thread ? 0 : (uintptr_t)thread);
    }
}

static const struct thread *thread_polling(struct listing *listing, uint64_t task)
{
    const struct copier *reader = listing->walk->reader;
    for (size_t i = 0; !listing->knows_threads && i < reader->thread_count; i++)
        if (reader->threads[i].consistent)
            index_thread(listing, &reader->threads[i]);
    listing->knows_threads = true;
    return hash_map_pointer(&listing->threads, task);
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
    wait_set_kind(wait,
                  sleeps          ? WAIT_TIME
                  : chain->joined ? WAIT_TASK
                                  : WAIT_EVENT,
                  sleeps          ? "sleep"
                  : chain->joined ? "task"
                                  : "future");
    wait->timed = sleeps || chain->is_timed;
    wait->object = walk_keep(listing->walk, chain->leaf);
    wait->description = arena_printf(listing->walk->tasks->arena, "awaiting %s", chain->leaf);
    *link = (struct task_link){joined ? key_of(listing, joined, chain->joined) : 0};
    found->holders = link;
    found->holder_count = joined != NULL;
}

static bool add_task(struct listing *listing, uint64_t slot, bool is_settled)
{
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

static bool add_batch(struct listing *listing, const uint64_t *slots, size_t count)
{
    uint64_t hashes[BATCH];
    bool is_left = true;
    for (size_t i = 0; i < count; i++)
        hashes[i] = read_task(listing, slots[i]);
    for (int round = 1; is_left && round <= ROUNDS; round++) {
        page_cache_forget(&listing->cache);
        is_left = false;
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = hashes[i] ? read_task(listing, slots[i]) : 0;
            bool is_done = hash && (hash == hashes[i] || round == ROUNDS);
            if (is_done && !add_task(listing, slots[i], hash == hashes[i]))
                return false;
            hashes[i] = is_done ? 0 : hash;
            is_left |= hashes[i];
        }
    }
    return true;
}

static void find_kinds(void *argument)
{
    struct listing *listing = argument;
    tokio_find_task_kinds(listing->futures.module, &listing->process->target->memory,
                          &listing->kinds);
}

struct batch {
    struct listing *listing;
    size_t first;
    bool goes_on;
};

static void add_guarded(void *argument)
{
    struct batch *batch = argument;
    const struct found_words *found = &batch->listing->found;
    batch->goes_on = add_batch(batch->listing, found->addresses.items + batch->first,
                               MIN(BATCH, found->addresses.count - batch->first));
}

void tokio_add_tasks(struct process *process, struct task_walk *walk, struct module *module)
{
    struct listing listing = {process, walk, .futures = {module, &listing.cache.memory}};
    page_cache_init(&listing.cache, &process->target->memory);
    module_guarded_dwarf(module, find_kinds, &listing);
    if (!listing.kinds.list.count || listing.kinds.lacks_types)
        warnings_add(
            walk->warnings, WARNING_NOTE, "runtime_unsupported",
            "%s has tokio in it, but tasks that are not running are missing, for want of its "
            "types: build it with debug = true in Cargo's profile, and keep the debug information",
            path_basename(module->path));
    struct hash_map vtables = {0};
    VECTOR_EACH (kind, &listing.kinds.list)
        hash_map_put(&vtables, kind->vtable, 0);
    vector_sort(&listing.kinds.list, compare_leading_u64);
    heap_search(process, walk->warnings, &vtables, "tokio's tasks", &listing.found);
    for (struct batch batch = {&listing, 0, true};
         batch.goes_on && batch.first < listing.found.addresses.count; batch.first += BATCH)
        batch.goes_on &= module_guarded_dwarf(module, add_guarded, &batch);
    hash_map_free(&vtables);
    hash_map_free(&listing.threads);
    vector_free(&listing.chain.frames);
    vector_free(&listing.found.addresses);
    vector_free(&listing.kinds.list);
    future_reader_free(&listing.futures);
    page_cache_free(&listing.cache);
}
