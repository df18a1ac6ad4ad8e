#include "runtimes/go/awaited.h"

#include "base/text.h"
#include "remote/page_cache.h"
#include "tasks/wait_forms.h"

#define WORD 8
#define SEMAPHORE_TREES 251
#define LEAST_TREE_SIZE 64
#define TREE_ROOT 8
#define TELLING_FRAMES 8
#define MAX_DESCRIPTOR (1 << 24)
#define MAX_FRAME_BYTES 512

struct go_frames go_frames_of(const struct go_listing *listing, const struct go_listed *listed)
{
    const struct tasks *tasks = listing->walk->tasks;
    const struct task *fiber = &tasks->fibers.items[listed->fiber];
    if (fiber->stack != NO_STACK) {
        const struct stored_stack *stack = &tasks->stacks.stacks.items[fiber->stack];
        return (struct go_frames){stack->frames, stack->frame_count, fiber->sp - stack->frames->sp};
    }
    for (size_t i = 0; fiber->tid && i < tasks->threads.count; i++) {
        const struct thread_task *thread = &tasks->threads.items[i];
        if (thread->fiber == (int)listed->fiber)
            return (struct go_frames){thread->trace.frames.items, thread->trace.frames.count};
    }
    return (struct go_frames){0};
}

/* A tag is the offset of the semaphore in the object, and then the kind. */
#define FORM(function, words, kind, offset)                                                        \
    {                                                                                              \
        NULL, LIST(function), NULL, WAIT_EVENT, words, .tag = (offset) << 8 | (kind)               \
    }

static const struct wait_form forms[] = {
    FORM("runtime.chanrecv", "waiting on {kind} {name}", AWAITS_CHANNEL, 0),
    FORM("runtime.chansend", "waiting on {kind} {name}", AWAITS_CHANNEL, 0),
    FORM("internal/poll.runtime_pollWait", NULL, AWAITS_DESCRIPTOR, 0),
    FORM("database/sql.(?DB).conn", NULL, AWAITS_CONNECTION, 0),
    FORM("sync.(?Cond).Wait", NULL, AWAITS_CONDITION, 0),
    FORM("sync.(?WaitGroup).Wait", "waiting for sync.WaitGroup {name}", AWAITS_WAIT_GROUP, 8),
    FORM("sync.(?Mutex).Lock", "waiting for sync.Mutex {name}", AWAITS_MUTEX, 4),
    FORM("sync.(?RWMutex).Lock", "waiting to write-lock sync.RWMutex {name}", AWAITS_READERS, 8),
    FORM("sync.(?RWMutex).RLock", "waiting to read-lock sync.RWMutex {name}", AWAITS_WRITER, 12),
    {0},
};

/* What the frames say, which equal stacks share. */
struct reading {
    const struct wait_form *form;
    size_t frame; /* that has the call, perhaps inlined */
    bool is_read;
};

static struct reading read_frames(const struct go_code *code, struct go_frames frames)
{
    struct reading reading = {.is_read = true};
    struct arena arena = {0};
    struct code_names names = {&arena};
    for (size_t i = 0; !reading.form && i < MIN(frames.count, TELLING_FRAMES); i++) {
        struct go_function function;
        uint64_t address = trace_frame_address(&frames.items[i]);
        names.chain.count = 0;
        if (go_code_function_at(code, address, &function))
            go_names_at(&function, address, &names);
        VECTOR_EACH (name, &names.chain)
            if (!reading.form && (reading.form = wait_form_find(forms, NULL, name->function)))
                reading.frame = i;
    }
    vector_free(&names.chain);
    arena_free(&arena);
    return reading;
}

struct semaphores {
    bool was_read;
    struct hash_map by_goroutine; /* the first entry of the queue that it is in */
};

struct tree_roots {
    struct address_range table;
    size_t count;
    uint64_t entries[SEMAPHORE_TREES];
};

/* A semaphore's address picks its tree, which shows what is a root and what is not. */
static struct tree_roots read_roots(const struct remote *live, uint64_t table, uint64_t tree_size)
{
    struct tree_roots roots = {{table, table + SEMAPHORE_TREES * tree_size}};
    for (uint64_t tree = 0; tree < SEMAPHORE_TREES; tree++) {
        uint64_t entry = remote_word(live, table + tree * tree_size + TREE_ROOT);
        uint64_t semaphore = entry ? remote_get(live, entry, ENTRY_ELEMENT) : 0;
        if (semaphore && semaphore / WORD % SEMAPHORE_TREES == tree)
            roots.entries[roots.count++] = entry;
    }
    return roots;
}

/* Each tree is padded to a cache line, whose size depends on the release. */
static struct tree_roots find_roots(const struct go_listing *listing, const struct remote *live)
{
    AUTO_OWNER(struct go_references, addresses) tables = {0};
    go_find_semaphores(listing->layout, &tables);
    struct tree_roots best = {0};
    VECTOR_EACH (table, &tables.addresses)
        for (uint64_t size = LEAST_TREE_SIZE; size <= listing->code->abi->widest_cache_line;
             size *= 2) {
            struct tree_roots roots = read_roots(live, *table, size);
            if (roots.count > best.count)
                best = roots;
        }
    return best;
}

/* A tree has one entry for each semaphore, and from that hang the others that wait for it. */
static void read_semaphores(struct go_listing *listing, const struct remote *live,
                            struct semaphores *semaphores)
{
    AUTO_VECTOR(uint64_t) pending = {0};
    struct tree_roots roots = find_roots(listing, live);
    listing->semaphores = roots.table;
    while (roots.count)
        vector_push(&pending, roots.entries[--roots.count]);
    while (pending.count) {
        uint64_t first = pending.items[--pending.count];
        for (uint64_t entry = first; entry; entry = remote_get(live, entry, ENTRY_NEXT_WAITER)) {
            uint64_t goroutine = remote_get(live, entry, ENTRY_GOROUTINE);
            if (!goroutine || hash_map_find(&semaphores->by_goroutine, goroutine) ||
                remote_get(live, entry, ENTRY_ELEMENT) != remote_get(live, first, ENTRY_ELEMENT))
                break;
            hash_map_put(&semaphores->by_goroutine, goroutine, first);
            if (entry == first) {
                vector_push(&pending, remote_get(live, entry, ENTRY_LEFT));
                vector_push(&pending, remote_get(live, entry, ENTRY_RIGHT));
            }
        }
    }
    semaphores->was_read = true;
}

static void find_semaphore(struct go_listing *listing, const struct remote *live,
                           struct semaphores *semaphores, unsigned offset, struct go_listed *listed)
{
    if (!semaphores->was_read)
        read_semaphores(listing, live, semaphores);
    const uint64_t *first = hash_map_find(&semaphores->by_goroutine, listed->record);
    uint64_t semaphore = first ? remote_get(live, *first, ENTRY_ELEMENT) : 0, turns;
    if (!semaphore)
        return;
    listed->object = semaphore - offset;
    // An unlock wakes the first in the queue.
    uint64_t head = remote_get(live, *first, ENTRY_GOROUTINE);
    struct remote copy = {live->layout, listing->copy};
    if (remote_read(&copy, head, G_TURNS, &turns))
        listed->evidence = (struct evidence){remote_address(&copy, head, G_TURNS), turns, 1};
}

/* The poller's record is in the frame. It has the descriptor second, and soon after its waiters. */
static uint64_t find_descriptor(struct go_listing *listing, const struct remote *live,
                                const struct go_listed *listed, uint64_t low, uint64_t high)
{
    struct remote copy = {live->layout, listing->copy};
    for (uint64_t at = low; at < MIN(high, low + MAX_FRAME_BYTES); at += WORD) {
        uint64_t record = remote_word(&copy, at), words[6];
        const struct mapping *mapping =
            record % WORD ? NULL : maps_find(listing->walk->reader->maps, record);
        if (mapping && mapping->writable && (record < low || record - low > MIB) &&
            memory_read(live->memory, record, words, sizeof(words)) && words[1] > 2 &&
            words[1] < MAX_DESCRIPTOR &&
            (words[3] == listed->record || words[4] == listed->record ||
             words[5] == listed->record))
            return words[1];
    }
    return 0;
}

/* The entry may have been used again since, so the frame must have had that channel too. */
static uint64_t find_channel(struct go_listing *listing, const struct remote *live,
                             const struct go_listed *listed, uint64_t low, uint64_t high)
{
    uint64_t channel = remote_get(live, listed->waiting, ENTRY_CHANNEL),
             words[MAX_FRAME_BYTES / WORD];
    size_t count = MIN(high - low, sizeof(words)) / WORD;
    if (remote_get(live, listed->waiting, ENTRY_GOROUTINE) != listed->record ||
        !memory_read(listing->copy, low, words, count * WORD))
        return 0;
    while (count && words[count - 1] != channel)
        count--;
    return count ? channel : 0;
}

static void forget_those_that_ran(struct go_listing *listing, struct page_cache *cache)
{
    struct remote live = {&listing->layout->fields, &cache->memory};
    page_cache_forget(cache);
    VECTOR_EACH (listed, &listing->list)
        if (listed->object && listed->kind != AWAITS_CHANNEL &&
            (remote_get(&live, listed->record, G_TURNS) != listed->turns ||
             remote_get(&live, listed->record, G_MACHINE)))
            listed->object = 0;
}

void go_find_awaited(struct go_listing *listing)
{
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &listing->code->process->target->memory);
    struct remote live = {&listing->layout->fields, &cache.memory};
    struct semaphores semaphores = {0};
    const struct tasks *tasks = listing->walk->tasks;
    AUTO_FREE(struct reading) readings = xcalloc(tasks->stacks.stacks.count + 1, sizeof(*readings));

    VECTOR_EACH (listed, &listing->list) {
        const struct task *fiber = &tasks->fibers.items[listed->fiber];
        if (fiber->state != FIBER_PARKED || fiber->stack == NO_STACK || !fiber->certain)
            continue;
        struct go_frames frames = go_frames_of(listing, listed);
        if (!readings[fiber->stack].is_read)
            readings[fiber->stack] = read_frames(listing->code, frames);

        struct reading reading = readings[fiber->stack];
        // The same function also opens connections, and then it is not right above the select.
        if (!reading.form || (reading.form->tag == AWAITS_CONNECTION && reading.frame > 2))
            continue;
        listed->kind = reading.form->tag & UINT8_MAX;
        listed->words = reading.form->words;
        listed->call_sp = frames.items[reading.frame].sp + frames.shift;
        // With the arguments that it has put into its caller's frame.
        uint64_t end = frames.items[MIN(reading.frame + 1, frames.count - 1)].sp + frames.shift +
                       (uint64_t)2 * WORD;
        if (reading.form->tag >> 8)
            find_semaphore(listing, &live, &semaphores, reading.form->tag >> 8, listed);
        else if (listed->kind == AWAITS_CHANNEL)
            listed->object = find_channel(listing, &live, listed, listed->call_sp, end);
        else if (listed->kind == AWAITS_DESCRIPTOR)
            listed->object = find_descriptor(listing, &live, listed, listed->call_sp, end);
    }
    forget_those_that_ran(listing, &cache);
    hash_map_free(&semaphores.by_goroutine);
}
