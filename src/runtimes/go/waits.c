#include "runtimes/go/waits.h"

#include "remote/page_cache.h"
#include "runtimes/go/defers.h"
#include "symbolize/symbolize.h"

#include <inttypes.h>

#define MAX_HOLDERS 16
#define MAX_DATA_SEARCHED (4 * MIB)
#define MUTEX_LOCKED 1
#define MUTEX_WOKEN 2

struct claimant {
    uint64_t lock;
    const struct go_listed *listed;
    bool is_shared;
};

struct claimants {
    VECTOR(struct claimant) list; /* by lock */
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
    AUTO_VECTOR struct go_claims claims = {0};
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
            vector_push(&claimants->list, (struct claimant){claim->lock, listed, claim->is_shared});
    if (listed->kind == AWAITS_READERS && listed->object)
        vector_push(&claimants->list, (struct claimant){listed->object, listed});
}

static void find_claimants(const struct go_listing *listing, struct memory *live,
                           struct claimants *claimants)
{
    struct copy_then_live both = {{read_either}, listing->copy, live};
    struct go_defers defers = {listing->code, listing->layout, &both.memory};
    VECTOR_EACH (listed, &listing->list)
        add_claims(&defers, listing, listed, claimants);
    vector_sort(&claimants->list, compare_leading_u64);
    hash_map_free(&claimants->plain_stacks);
    go_defers_free(&defers);
}

static void set_holders(const struct go_listing *listing, const struct claimants *claimants,
                        const struct go_listed *listed, struct memory *live, struct wait *wait)
{
    struct tasks *tasks = listing->walk->tasks;
    uint32_t state = 0;
    memory_read_u32(live, listed->object, &state);
    if (!(state & MUTEX_LOCKED) || state & MUTEX_WOKEN || !listed->evidence.size)
        return;
    bool wants_readers = listed->kind == AWAITS_READERS;
    struct holder holders[MAX_HOLDERS];
    size_t count = 0, at = vector_upper_bound(&claimants->list, listed->object);
    for (size_t seen = 0;
         at-- > 0 && claimants->list.items[at].lock == listed->object && seen++ < MAX_HOLDERS;) {
        const struct claimant *claimant = &claimants->list.items[at];
        const char *id = tasks->fibers.items[claimant->listed->fiber].id;
        if (claimant->is_shared == wants_readers && (!count || holders[count - 1].fiber != id))
            holders[count++] = (struct holder){.fiber = id};
    }
    if (!count || (count > 1 && !wants_readers))
        return;
    wait->holders = arena_copy(tasks->arena, holders, count * sizeof(*holders));
    wait->holder_count = count;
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
        AUTO_FREE uint64_t *words = xmalloc(end - start);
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

static void describe(const struct go_listing *listing, const struct go_listed *listed,
                     const char *name, struct wait *wait)
{
    static const char *const words[] = {
        [AWAITS_WAIT_GROUP] = "waiting for sync.WaitGroup",
        [AWAITS_MUTEX] = "waiting for sync.Mutex",
        [AWAITS_READERS] = "waiting to write-lock sync.RWMutex",
        [AWAITS_WRITER] = "waiting to read-lock sync.RWMutex",
    };
    struct arena *arena = listing->walk->tasks->arena;
    const char *start = listed->kind == AWAITS_CHANNEL ? wait->description : words[listed->kind];
    wait->object = name;
    wait->address = listed->object;
    wait->class = awaits_lock(listed) ? WAIT_LOCK : wait->class;
    wait->description = name ? arena_printf(arena, "%s %s", start, name)
                             : arena_printf(arena, "%s 0x%" PRIx64, start, listed->object);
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
    AUTO_VECTOR struct claimants claimants = {0};
    if (any_lock)
        find_claimants(listing, &cache.memory, &claimants);
    const struct wait *last = NULL;
    VECTOR_EACH (listed, &listing->list) {
        struct wait *wait = listed->object ? tasks->fibers.items[listed->fiber].wait : NULL;
        if (wait && listed->kind == AWAITS_DESCRIPTOR)
            wait->descriptor = (int)listed->object;
        else if (wait && last && listed->kind == AWAITS_CHANNEL &&
                 last->address == listed->object && last->kind == wait->kind)
            *wait = *last;
        else if (wait)
            describe(listing, listed, hash_map_pointer(&names, listed->object), wait);
        last = wait ? wait : last;
        if (wait && awaits_lock(listed))
            set_holders(listing, &claimants, listed, &cache.memory, wait);
    }
    hash_map_free(&names);
}
