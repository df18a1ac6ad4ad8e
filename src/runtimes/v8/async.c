/*
 * A suspended function does not point to what it awaits. The promise points to it, so all pending
 * promises are read. One that nothing can resume is garbage, and stays only until a collection.
 */
#include "runtimes/v8/async.h"

#include "remote/marking.h"
#include "runtimes/awaits.h"
#include "runtimes/v8/event_loop.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/promises.h"
#include "runtimes/v8/properties.h"

#define WORD sizeof(uint64_t)
#define LONGEST_ARRAY (1 << 27)
#define RECENT_SHAPES 251
#define PROPERTY_COUNT_MASK 0x3ff

static const struct wait_form for_promise = AWAIT_FORM(NULL, WAIT_EVENT, "waiting for a promise"),
                              for_timer = AWAIT_FORM(NULL, WAIT_TIME, "waiting for a timer");

struct listing {
    struct v8_heap *heap;
    struct v8_census census;
    struct hash_map frames;
    struct hash_map shapes;   /* by map: see shape_of */
    struct hash_map suspects; /* the generators that marking has yet to reach */
    size_t unreached;
    struct recent_shape {
        uint64_t map, shape;
    } recent[RECENT_SHAPES];
};

static const struct logical_frame *frame_of(struct listing *listing, uint64_t generator)
{
    struct v8_heap *heap = listing->heap;
    uint64_t shared =
        v8_member(heap, v8_member(heap, generator, GENERATOR_FUNCTION), FUNCTION_SHARED);
    int64_t offset = remote_get_signed(&heap->remote, generator, GENERATOR_OFFSET);
    uint64_t key = hash_mix(shared, (uint64_t)offset);
    const struct logical_frame *known = hash_map_pointer(&listing->frames, key);
    const struct js_function *function = known ? NULL : js_function_at(heap, shared);
    if (!function)
        return known;
    // It counts from the tagged address.
    offset -= (int64_t)remote_constant(&heap->remote, BYTECODE_BYTES) - 1;
    struct logical_frame frame = {js_bytecode_place(heap, function, offset), NODE_LABEL};
    known = arena_copy(&heap->arena, &frame, sizeof(frame));
    hash_map_put(&listing->frames, key, (uintptr_t)known);
    return known;
}

struct reactions {
    struct hash_map awaited; /* by generator */
    struct hash_map feeds;   /* from a promise to one that it helps to settle */
    struct hash_map timed;   /* promises that a timer will settle */
};

static void read_reactions(struct listing *listing, struct reactions *reactions)
{
    struct v8_heap *heap = listing->heap;
    VECTOR_EACH (promise, &listing->census.promises.addresses) {
        struct js_reaction reaction = {.next = v8_member(heap, *promise, PROMISE_REACTIONS)};
        // Brent's way to find a loop, which a list that changes may seem to have.
        for (uint64_t steps = 1, landmark = 0; reaction.next && reaction.next != landmark;
             steps++) {
            landmark = steps & (steps - 1) ? landmark : reaction.next;
            reaction = js_reaction_at(heap, reaction.next);
            if (reaction.generator)
                hash_map_put(&reactions->awaited, reaction.generator, *promise);
            else if (reaction.promise)
                hash_map_put(&reactions->feeds, *promise, reaction.promise);
        }
    }
    VECTOR_EACH (timer, &listing->census.timers.addresses) {
        uint64_t promise = js_effect_of(heap, js_pending_callback(heap, *timer)).promise;
        if (promise)
            hash_map_put(&reactions->timed, promise, 1);
    }
}

static uint64_t value_in(const struct hash_map *map, uint64_t key)
{
    const uint64_t *value = hash_map_find(map, key);
    return value ? *value : 0;
}

static void add_generator(struct listing *listing, const struct reactions *reactions,
                          uint64_t generator, struct awaits *found)
{
    struct v8_heap *heap = listing->heap;
    struct await await = {generator, v8_member(heap, generator, GENERATOR_RESULT),
                          value_in(&reactions->awaited, generator)};
    // One that rests at a `yield` waits for nothing.
    if (v8_as(heap, generator, TYPE_ASYNC_GENERATOR)) {
        if (!remote_get(&heap->remote, generator, GENERATOR_AWAITS))
            return;
        await.result = v8_member(heap, await.result, REQUEST_PROMISE);
    }
    await.frame = frame_of(listing, generator);
    if (!await.frame || remote_get_signed(&heap->remote, generator, GENERATOR_STEP) < 0)
        return;
    for (size_t i = 0; i < MOST_FED; i++)
        await.fed[i] = value_in(&reactions->feeds, i ? await.fed[i - 1] : await.result);
    await.state = await.awaited ? FIBER_PARKED : FIBER_RUNNABLE;
    await.form = hash_map_find(&reactions->timed, await.awaited) ? &for_timer : &for_promise;
    vector_push(&found->list, await);
}

enum { NO_REFERENCES = 256, ITEMS, PROPERTIES };

/* An object's size in words, or one of those. */
static uint64_t shape_of(struct v8_heap *heap, uint64_t map)
{
    static const enum v8_type plain[] = {TYPE_BYTE_ARRAY, TYPE_TRUSTED_BYTE_ARRAY,
                                         TYPE_BYTECODE,   TYPE_DOUBLE_ARRAY,
                                         TYPE_FREE_SPACE, TYPE_SCOPE,
                                         TYPE_STREAM,     TYPE_CODE};
    uint64_t type = remote_get(&heap->remote, v8_as(heap, map, TYPE_MAP), MAP_TYPE);
    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        if (type < FIRST_OTHER_TYPE || type == v8_number_of(heap, plain[i]))
            return NO_REFERENCES;
    return remote_get(&heap->remote, map, MAP_WORDS)
               ?: (type == v8_number_of(heap, TYPE_PROPERTY_ARRAY) ? PROPERTIES : ITEMS);
}

static struct object_part visit(void *context, uint64_t object,
                                const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct listing *listing = context;
    uint64_t words[2];
    memcpy(words, head, sizeof(words));
    // The rest of the heap can tell nothing more.
    if (!listing->unreached)
        return (struct object_part){0};
    struct recent_shape *recent = &listing->recent[words[0] / WORD % RECENT_SHAPES];
    if (recent->map != words[0] || !recent->shape) {
        uint64_t known = value_in(&listing->shapes, words[0]);
        if (!known)
            hash_map_put(&listing->shapes, words[0],
                         known = shape_of(listing->heap, v8_object(words[0])));
        *recent = (struct recent_shape){words[0], known};
    }
    uint64_t shape = recent->shape;
    if (shape < NO_REFERENCES) {
        if (shape * WORD > remote_constant(&listing->heap->remote, GENERATOR_RESULT))
            listing->unreached -= hash_map_find(&listing->suspects, object) != NULL;
        return (struct object_part){0, shape * WORD};
    }
    uint64_t length = (uint32_t)v8_integer(words[1]) & (shape == ITEMS ? ~0U : PROPERTY_COUNT_MASK);
    bool has_items = shape != NO_REFERENCES && !(uint32_t)words[1] && length < LONGEST_ARRAY;
    return (struct object_part){0, has_items ? (2 + length) * WORD : 0};
}

/* V8 lists no roots. But native code holds objects by wrappers, and each leads to the globals. */
static void doubt_garbage(struct listing *listing, struct heap_search *search, struct awaits *found)
{
    VECTOR_EACH (await, &found->list)
        hash_map_put(&listing->suspects, await->key, 1);
    listing->unreached = listing->suspects.count;
    struct marking *marking = marking_new(&(struct object_graph){
        &search->process->target->memory, &search->pages.present, search->deadline, WORD, .tag = 1,
        .visit = visit, .context = listing});
    VECTOR_EACH (wrapper, &listing->census.wrappers.addresses)
        marking_add_root(marking, *wrapper);
    marking_run(marking);
    // One without a promise is queued, unless the promise was made after the sweep had passed.
    VECTOR_EACH (await, &found->list)
        await->is_doubtful = !await->awaited || !marking_has(marking, await->key);
    marking_free(marking);
    hash_map_free(&listing->suspects);
    hash_map_free(&listing->shapes);
    memset(listing->recent, 0, sizeof(listing->recent));
}

static void find(void *context, struct heap_search *search, struct awaits *found)
{
    struct listing *listing = context;
    v8_census_free(&listing->census);
    page_cache_forget(CONTAINER_OF(listing->heap->remote.memory, struct page_cache, memory));
    v8_take_census(listing->heap, search, &listing->census);
    if (!listing->census.generators.addresses.count)
        return;
    struct reactions reactions = {0};
    read_reactions(listing, &reactions);
    VECTOR_EACH (generator, &listing->census.generators.addresses)
        add_generator(listing, &reactions, *generator, found);
    hash_map_free(&reactions.awaited);
    hash_map_free(&reactions.feeds);
    hash_map_free(&reactions.timed);
    if (found->list.count)
        doubt_garbage(listing, search, found);
}

void js_add_async_functions(struct v8_heap *heap, struct process *process, struct task_walk *walk)
{
    struct listing listing = {heap};
    add_awaits(process, walk, &(struct await_source){NODE_LABEL, "async functions", find, &listing},
               NULL);
    js_list_keepers(heap, &listing.census, process, walk);
    v8_census_free(&listing.census);
    hash_map_free(&listing.frames);
}
