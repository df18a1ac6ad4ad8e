#include "runtimes/go/waits.h"

#include "remote/page_cache.h"
#include "runtimes/go/defers.h"
#include "symbolize/symbolize.h"
#include "tasks/claims.h"

#define MAX_DATA_SEARCHED (4 * MIB)
#define MUTEX_LOCKED 1
#define MUTEX_WOKEN 2

struct claimants {
    struct claims claims; /* a task is the address of its ID */
    struct hash_map plain_stacks;
};

struct copy_then_live {
    struct memory memory;
    struct memory *copy, *live;
};

static size_t read_either(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct copy_then_live *both = CONTAINER_OF(self, struct copy_then_live, memory);
    return memory_read(both->copy, address, buffer, size)
               ? size
               : both->live->read(both->live, address, buffer, size);
}

static bool awaits_lock(const struct go_listed *listed)
{
    return listed->kind >= AWAITS_MUTEX && listed->object;
}

/* One that waits in a Cond has let go, and so has one that takes the lock again in the same frame.
 */
static void add_claims(struct go_defers *defers, const struct go_listing *listing,
                       const struct go_listed *listed, struct claimants *claimants)
{
    const struct task *fiber = &listing->walk->tasks->fibers.items[listed->fiber];
    if (listed->kind == AWAITS_CONDITION || !fiber->certain)
        return;
    AUTO_OWNER(struct go_claims, list) claims = {0};
    struct go_frames frames = go_frames_of(listing, listed);
    // Most stacks are shared by many, and have no defer at all.
    uint64_t stack = (uintptr_t)frames.items;
    if (!hash_map_find(&claimants->plain_stacks, stack)) {
        bool has_defers = false;
        for (const struct trace_frame *frame = frames.items; frames.count--; frame++)
            has_defers |= go_claims_in_frame(defers, trace_frame_address(frame),
                                             frame->sp + frames.shift, &claims);
        if (!has_defers)
            hash_map_put(&claimants->plain_stacks, stack, 0);
    }
    go_claims_in_list(defers, listed->defers, &claims);
    VECTOR_EACH (claim, &claims.list)
        if (listed->kind < AWAITS_MUTEX || (listed->object && claim->lock != listed->object) ||
            claim->sp > listed->call_sp)
            claim_add(&claimants->claims,
                      (struct claim){claim->lock, (uintptr_t)fiber->id,
                                     claim->is_shared ? CLAIM_SHARED : CLAIM_EXCLUSIVE});
    if (listed->kind == AWAITS_READERS)
        claim_add(&claimants->claims,
                  (struct claim){listed->object, (uintptr_t)fiber->id, CLAIM_EXCLUSIVE});
}

static void find_claimants(const struct go_listing *listing, struct memory *live,
                           struct claimants *claimants)
{
    struct copy_then_live both = {{read_either}, listing->copy, live};
    struct go_defers defers = {listing->code, listing->layout, &both.memory};
    VECTOR_EACH (listed, &listing->list)
        add_claims(&defers, listing, listed, claimants);

    hash_map_free(&claimants->plain_stacks);
    go_defers_free(&defers);
}

static void set_holders(const struct go_listing *listing, struct claimants *claimants,
                        const struct go_listed *listed, struct memory *live, struct wait *wait)
{
    struct tasks *tasks = listing->walk->tasks;
    uint32_t state = 0;
    memory_read_u32(live, listed->object, &state);
    if (!(state & MUTEX_LOCKED) || state & MUTEX_WOKEN || !listed->evidence.size)
        return;
    uint64_t ids[MAX_CLAIMANTS];
    struct claim question = {listed->object, 0,
                             listed->kind == AWAITS_READERS ? CLAIM_SHARED : CLAIM_EXCLUSIVE};
    wait->holder_count = claims_resolve(&claimants->claims, question, ids);
    if (!wait->holder_count)
        return;
    wait->holders = arena_alloc(tasks->arena, wait->holder_count * sizeof(*wait->holders));
    for (size_t i = 0; i < wait->holder_count; i++)
        wait->holders[i].fiber = (const char *)(uintptr_t)ids[i];
    wait->evidence = listed->evidence;
}

/* A channel is on the heap, and takes its name from a global that points to it. */
static void name_by_pointers(const struct go_listing *listing, struct memory *live,
                             struct hash_map *names)
{
    const struct process *process = listing->code->process;
    const struct module *module = listing->layout->module;
    if (!name_of_data(process->modules, listing->layout->all_goroutines,
                      listing->walk->tasks->arena))
        return; // It is stripped.
    size_t budget = MAX_DATA_SEARCHED;
    VECTOR_EACH (mapping, &process->maps->list) {
        uint64_t start = MAX(mapping->start, module->start), end = MIN(mapping->end, module->end);
        if (!mapping->writable || start >= end || end - start > budget)
            continue;
        budget -= end - start;
        AUTO_FREE(uint64_t) words = xmalloc(end - start);
        for (size_t i = live->read(live, start, words, end - start) / sizeof(*words); i-- > 0;) {
            uint64_t *name = words[i] ? hash_map_find(names, words[i]) : NULL;
            const char *global = name && !*name
                                     ? name_of_data(process->modules, start + i * sizeof(*words),
                                                    listing->walk->tasks->arena)
                                     : NULL;
            if (global && !starts_with(global, "runtime."))
                *name = (uintptr_t)global;
        }
    }
}

/* A writer that waits for readers keeps all newcomers out, but does not have the lock. */
static void reword_queues_behind_writers(const struct go_listing *listing)
{
    struct tasks *tasks = listing->walk->tasks;
    struct hash_map writers = {0};
    VECTOR_EACH (listed, &listing->list)
        if (listed->kind == AWAITS_READERS && listed->object)
            hash_map_put(&writers, listed->object, (uintptr_t)&tasks->fibers.items[listed->fiber]);
    VECTOR_EACH (listed, &listing->list) {
        const struct task *writer =
            awaits_lock(listed) ? hash_map_pointer(&writers, listed->object) : NULL;
        struct wait *wait = tasks->fibers.items[listed->fiber].wait;
        if (!writer || !writer->wait || !wait || wait == writer->wait)
            continue;
        wait_remark(tasks->arena, wait, " after a writer that waits for its readers");
        wait->relation = QUEUED_BEHIND;
        // Only a way to the readers is worth keeping, since it may close a cycle.
        wait->holder_count = writer->wait->holder_count ? wait->holder_count : 0;
    }
    hash_map_free(&writers);
}

void go_describe_waits(struct go_listing *listing)
{
    go_find_awaited(listing);
    struct process *process = listing->code->process;
    struct tasks *tasks = listing->walk->tasks;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    struct hash_map names = {0};
    bool any_lock = false;
    VECTOR_EACH (listed, &listing->list) {
        any_lock |= awaits_lock(listed);
        if (listed->object && listed->kind != AWAITS_DESCRIPTOR &&
            !hash_map_find(&names, listed->object))
            hash_map_put(&names, listed->object,
                         (uintptr_t)name_of_data(process->modules, listed->object, tasks->arena));
    }
    if (names.count)
        name_by_pointers(listing, &cache.memory, &names);
    AUTO_OWNER(struct claimants, claims.list) claimants = {0};
    if (any_lock)
        find_claimants(listing, &cache.memory, &claimants);
    VECTOR_EACH (listed, &listing->list) {
        struct wait *wait = listed->object ? tasks->fibers.items[listed->fiber].wait : NULL;
        if (wait && listed->kind == AWAITS_DESCRIPTOR) {
            wait->descriptor = (int)listed->object;
        } else if (wait) {
            wait_set(wait, awaits_lock(listed) ? WAIT_LOCK : wait->class, wait->kind,
                     listed->words);
            wait->object = hash_map_pointer(&names, listed->object);
            wait->address = listed->object;
        }
        if (wait && awaits_lock(listed))
            set_holders(listing, &claimants, listed, &cache.memory, wait);
    }
    if (any_lock)
        reword_queues_behind_writers(listing);
    hash_map_free(&names);
}
