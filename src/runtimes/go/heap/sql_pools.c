#include "runtimes/go/heap/sql_pools.h"

#include "remote/ownership.h"
#include "runtimes/go/references.h"

#define LONGEST_RECORD 1024
#define HAS_MONOTONIC_TIME (UINT64_C(1) << 63)

enum sql_field { POOL, POOL_OPEN, POOL_LIMIT, POOL_OPENER, CONNECTION_POOL, CONNECTION_CREATED };

static const struct field fields[] = {
    [POOL] = {"", ""},
    [POOL_OPEN] = {"", "numOpen"},
    [POOL_LIMIT] = {"", "maxOpen"},
    [POOL_OPENER] = {"", "openerCh"},
    [CONNECTION_POOL] = {"freeConn.*", "db"},
    [CONNECTION_CREATED] = {"freeConn.*", "createdAt.wall"},
};

struct survey {
    const struct go_listing *listing;
    struct go_stack_reader *stacks;
    struct go_heap *heap;
    const struct heap_search *search;
    struct layout layout;
    struct remote live;
    uint64_t pool; /* at hand */
    struct found_words connections;
};

static struct task *fiber_of(const struct survey *survey, const struct go_listed *listed)
{
    return &survey->listing->walk->tasks->fibers.items[listed->fiber];
}

/* From the goroutine as it was listed, into stacks->words. */
static bool read_words(struct survey *survey, const struct go_listed *listed)
{
    const struct go_listing *listing = survey->listing;
    uint8_t bytes[LONGEST_RECORD];
    struct span record = {listed->record, MIN(listing->layout->goroutine_size, sizeof(bytes)),
                          bytes};
    struct goroutine goroutine;
    return memory_read(listing->copy, record.start, bytes, record.size) &&
           go_decode(listing->layout, record, &goroutine) &&
           go_read_live_words(survey->stacks, listing->copy, &goroutine,
                              fiber_of(survey, listed)->sp ?: goroutine.stack.extent.start);
}

/* The innermost that its stack leads to. */
static uint64_t full_pool_of(struct survey *survey, const struct go_listed *listed)
{
    const struct remote *live = &survey->live;
    for (size_t i = 0, count = read_words(survey, listed) ? survey->stacks->words.count : 0;
         i < count; i++) {
        uint64_t pool = survey->stacks->words.items[i];
        const struct go_span *span = go_span_of(survey->heap, pool);
        if (!span || !span->has_pointers || go_object_of(survey->heap, pool) != pool ||
            span->object_size < remote_size(live, POOL) ||
            span->object_size > 2 * remote_size(live, POOL))
            continue;
        uint64_t limit = remote_get(live, pool, POOL_LIMIT);
        if (limit && limit < INT32_MAX && remote_get(live, pool, POOL_OPEN) == limit &&
            go_span_of(survey->heap, remote_get(live, pool, POOL_OPENER)))
            return pool;
    }
    return 0;
}

static uint64_t resolve(void *context, uint64_t pointer)
{
    struct survey *survey = context;
    struct object_graph heap = go_heap_graph(survey->heap, NULL, NULL, 0);
    uint64_t object = heap.resolve(heap.context, pointer);
    // The pool keeps a map of all its connections.
    return object == survey->pool ? 0 : object;
}

/* A transaction and a statement start with their pool too, but only a connection has a time next.
 */
static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct survey *survey = context;
    struct span record = {object, OBJECT_HEAD_SIZE, head};
    if (record_get(&survey->layout, record, CONNECTION_POOL) == survey->pool &&
        record_get(&survey->layout, record, CONNECTION_CREATED) & HAS_MONOTONIC_TIME)
        vector_push(&survey->connections.addresses, object);
    return (struct object_part){0, go_span_of(survey->heap, object)->object_size};
}

/* So that the diagnosis can watch whether it runs. */
static struct task_id watched(const struct survey *survey, const struct go_listed *listed)
{
    struct task *fiber = fiber_of(survey, listed);
    struct remote live = {&survey->listing->layout->fields};
    if (fiber->wait && !fiber->wait->evidence.size && fiber->wait->class != WAIT_LOCK)
        fiber->wait->evidence =
            (struct evidence){remote_address(&live, listed->record, G_TURNS), listed->turns, 1};
    return (struct task_id){.fiber = fiber->id};
}

/* The package's own goroutines only wait to close a connection once its context is cancelled. */
static void find_borrowers(struct survey *survey, struct observation *seen)
{
    const struct go_listing *listing = survey->listing;
    struct ownership *ownership = ownership_new(&(struct object_graph){
        survey->live.memory, &survey->search->pages.present, survey->search->deadline,
        sizeof(uint64_t), .visit = visit, .context = survey, .resolve = resolve});
    bool is_whole = true;
    VECTOR_EACH (listed, &listing->list) {
        if (string_matches(fiber_of(survey, listed)->entry, LIST("database/sql.*", "runtime.gc*")))
            continue;
        is_whole &= read_words(survey, listed);
        VECTOR_EACH (word, &survey->stacks->words)
            ownership_add_root(ownership, (uintptr_t)listed, *word);
    }
    is_whole &= ownership_run(ownership);
    struct leases leases = {0};
    VECTOR_EACH (connection, &survey->connections.addresses) {
        const struct go_listed *owner =
            (const void *)(uintptr_t)ownership_owner(ownership, *connection);
        if (owner)
            leases_add(&leases, *connection, watched(survey, owner));
    }
    leases_settle(listing->walk->tasks->arena, &leases, is_whole, seen);
    vector_free(&survey->connections.addresses);
    ownership_free(ownership);
}

static void observe_pool(struct survey *survey, const uint64_t *pools)
{
    struct tasks *tasks = survey->listing->walk->tasks;
    struct pool pool = {"database/sql", POOL_OF_CONNECTIONS,
                        remote_get(&survey->live, survey->pool, POOL_LIMIT), true};
    struct observation *seen =
        observe(tasks->arena, &tasks->observed, (struct observation){POOL_IS_FULL, .pool = pool});
    for (size_t i = 0; i < survey->listing->list.count; i++)
        if (pools[i] == survey->pool)
            task_ids_add(tasks->arena, &seen->waiters,
                         watched(survey, &survey->listing->list.items[i]));
    seen->pool.queued = seen->waiters.list.count;
    find_borrowers(survey, seen);
}

void go_observe_sql_pools(const struct go_listing *listing, struct go_stack_reader *stacks,
                          struct go_heap *heap, const struct heap_search *search,
                          struct memory *live)
{
    struct survey survey = {listing, stacks, heap, search, .live = {&survey.layout, live}};
    bool any_waits = false;
    VECTOR_EACH (listed, &listing->list)
        any_waits |= listed->kind == AWAITS_CONNECTION;
    if (!any_waits || !go_layout_of_type(listing->layout->image, "database/sql.OpenDB", live,
                                         fields, ARRAY_SIZE(fields), &survey.layout))
        return;
    AUTO_FREE(uint64_t) pools = xcalloc(listing->list.count, sizeof(*pools));
    for (size_t i = 0; i < listing->list.count; i++)
        if (listing->list.items[i].kind == AWAITS_CONNECTION)
            pools[i] = full_pool_of(&survey, &listing->list.items[i]);
    struct hash_map seen = {0};
    for (size_t i = 0; i < listing->list.count; i++) {
        survey.pool = pools[i];
        if (survey.pool && !hash_map_find(&seen, survey.pool))
            observe_pool(&survey, pools);
        hash_map_put(&seen, survey.pool, true);
    }
    hash_map_free(&seen);
}
