/*
 * An object starts with its map, its properties and its elements. All that we want have no
 * elements, which is a pointer to one empty array. That rules out most words without a read.
 */
#include "runtimes/v8/census.h"

#include "runtimes/v8/properties.h"

#define WORD sizeof(uint64_t)
/* As far as the last member that is looked at. */
#define HEAD_WORDS 10
#define RECENT 64
#define PROMISE_STATUS 3

enum kind { NO_MAP, OTHER, GENERATOR, PROMISE, TIMER, WRAPPER };

struct taking {
    struct v8_heap *heap;
    struct v8_census *census;
    const struct ranges *present;
    uint64_t empty;          /* the array of the heap that was met last */
    uint64_t full[RECENT];   /* words that are known to be something else */
    struct hash_map by_maps; /* enum kind */
};

static bool is_tagged(uint64_t word)
{
    return word % WORD == 1;
}

static bool is_empty_array(struct taking *taking, uint64_t word)
{
    uint64_t *known = &taking->full[word / WORD % RECENT];
    if (!is_tagged(word) || *known == word)
        return false;
    bool is_empty = v8_as(taking->heap, v8_object(word), TYPE_FIXED_ARRAY) &&
                    !remote_get(&taking->heap->remote, v8_object(word), ARRAY_LENGTH);
    *(is_empty ? &taking->empty : known) = word;
    return is_empty;
}

static enum kind learn_map(struct taking *taking, uint64_t word)
{
    struct v8_heap *heap = taking->heap;
    uint64_t map = is_tagged(word) ? v8_as(heap, v8_object(word), TYPE_MAP) : 0;
    if (!map)
        return NO_MAP;
    uint64_t type = remote_get(&heap->remote, map, MAP_TYPE);
    enum kind kind = OTHER;
    if (type == v8_number_of(heap, TYPE_ASYNC_FUNCTION) ||
        type == v8_number_of(heap, TYPE_ASYNC_GENERATOR))
        kind = GENERATOR;
    else if (type == v8_number_of(heap, TYPE_PROMISE))
        kind = PROMISE;
    else if (type == remote_constant(&heap->remote, FIRST_WRAPPER_TYPE))
        kind = WRAPPER;
    else if (type == v8_number_of(heap, TYPE_OBJECT) &&
             v8_map_starts_with(heap, map, "_idleTimeout"))
        kind = TIMER;
    hash_map_put(&taking->by_maps, word, kind);
    return kind;
}

static uint64_t member(const struct taking *taking, const uint64_t *words, enum v8_field field)
{
    return words[remote_constant(&taking->heap->remote, field) / WORD];
}

static void consider(struct taking *taking, uint64_t object, const uint64_t words[HEAD_WORDS])
{
    // An object without properties is also met a word too early.
    const uint64_t *known = hash_map_find(&taking->by_maps, words[0]);
    if (!known && (hash_map_find(&taking->by_maps, words[1]) ||
                   (words[1] != words[2] && learn_map(taking, words[1]))))
        return;
    struct v8_census *census = taking->census;
    enum kind kind = known ? *known : learn_map(taking, words[0]);
    if (kind == GENERATOR && v8_integer(member(taking, words, GENERATOR_STEP)) >= 0)
        vector_push(&census->generators.addresses, object);
    else if (kind == PROMISE && is_tagged(member(taking, words, PROMISE_REACTIONS)) &&
             !(v8_integer(member(taking, words, PROMISE_FLAGS)) & PROMISE_STATUS))
        vector_push(&census->promises.addresses, object);
    else if (kind == TIMER || kind == WRAPPER)
        vector_push(kind == TIMER ? &census->timers.addresses : &census->wrappers.addresses,
                    object);
}

static void scan(struct taking *taking, uint64_t start, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((words[i + 2] == taking->empty ||
             (words[i + 2] == words[i + 1] && words[i + 2] && words[i + 2] != words[i] &&
              is_empty_array(taking, words[i + 2]))) &&
            is_tagged(words[i]) && words[i] != taking->empty)
            consider(taking, start + i * WORD, words + i);
}

static void scan_pages(void *argument, struct span pages)
{
    struct taking *taking = argument;
    size_t count = pages.size / WORD - HEAD_WORDS;
    scan(taking, pages.start, (const uint64_t *)(const void *)pages.bytes, count);
    // The last objects go on in the next pages, which are read only if they are there.
    uint64_t last[2 * HEAD_WORDS] = {0}, end = pages.start + pages.size;
    memcpy(last, pages.bytes + count * WORD, sizeof(last) / 2);
    if (ranges_overlap(taking->present, end, end + 1))
        memory_read(taking->heap->remote.memory, end, last + HEAD_WORDS, sizeof(last) / 2);
    scan(taking, pages.start + count * WORD, last, HEAD_WORDS);
}

void v8_take_census(struct v8_heap *heap, struct heap_search *search, struct v8_census *census)
{
    struct taking taking = {heap, census, &search->pages.present, .empty = UINT64_MAX};
    heap_search_sweep(search, scan_pages, &taking);
    hash_map_free(&taking.by_maps);
}

void v8_census_free(struct v8_census *census)
{
    vector_free(&census->generators.addresses);
    vector_free(&census->promises.addresses);
    vector_free(&census->timers.addresses);
    vector_free(&census->wrappers.addresses);
    *census = (struct v8_census){0};
}
