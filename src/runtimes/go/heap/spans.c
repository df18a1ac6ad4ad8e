#include "runtimes/go/heap/spans.h"

#include "base/clock.h"
#include "runtimes/go/references.h"

#define WORD sizeof(uint64_t)
#define GO_PAGE (8 * KIB)
#define ARENA_SIZE (64 * MIB)
#define IN_USE 1
#define WITHOUT_POINTERS 1 /* in a span's class */
#define LEAST_CAPACITY (64 * KIB / WORD)
#define LEAST_STACK (2 * KIB)
#define MOST_PROCESSORS 4096
#define MOST_SPANS (64 * MIB)
#define LARGEST_SPAN (1024 * GIB)
#define LONGEST_RECORD 256
#define SPANS_BETWEEN_CLOCKS 4096
#define MOST_SPECIALS 8192 /* in one span */
#define SPECIAL_WORDS 4    /* after its header */

enum span_field {
    SPAN_START,
    SPAN_PAGES,
    SPAN_OBJECT_SIZE,
    SPAN_OBJECTS,
    SPAN_CLASS,
    SPAN_STATE,
    SPAN_SPECIALS,
    SPECIAL,
    SPECIAL_NEXT,
    SPECIAL_OFFSET,
    PROCESSOR,
    PROCESSOR_ID,
    PROCESSOR_TIMERS,
};

/* The types are reached from that of a processor, a p. */
#define SPAN "mcache.alloc.*"
static const struct field fields[] = {
    [SPAN_START] = {SPAN, "startAddr"},
    [SPAN_PAGES] = {SPAN, "npages"},
    [SPAN_OBJECT_SIZE] = {SPAN, "elemsize"},
    [SPAN_OBJECTS] = {SPAN, "allocCount"},
    [SPAN_CLASS] = {SPAN, "spanclass"},
    [SPAN_STATE] = {SPAN, "state"},
    [SPAN_SPECIALS] = {SPAN, "specials"},
    [SPECIAL] = {SPAN ".specials", ""},
    [SPECIAL_NEXT] = {SPAN ".specials", "next"},
    [SPECIAL_OFFSET] = {SPAN ".specials", "offset"},
    [PROCESSOR] = {"", ""},
    [PROCESSOR_ID] = {"", "id"},
    [PROCESSOR_TIMERS] = {"", "timers"},
};

/* The list has pages of its own, and room for at least LEAST_CAPACITY. */
static bool is_list_of_spans(const struct remote *live, struct go_slice list)
{
    if (!list.items || list.items % SMALL_PAGE || !list.count || list.count > list.capacity ||
        list.capacity < LEAST_CAPACITY || list.capacity > MOST_SPANS)
        return false;
    for (uint64_t i = 0; i < MIN(list.count, LEAST_CAPACITY); i++) {
        uint64_t span = remote_word(live, list.items + i * WORD);
        uint64_t start = remote_get(live, span, SPAN_START);
        if (!span || start % GO_PAGE)
            return false;
        if (start && remote_get(live, span, SPAN_STATE) == IN_USE)
            return true;
    }
    return false;
}

static uint64_t search_globals(const struct remote *live, const struct ranges *globals)
{
    VECTOR_EACH (range, &globals->list) {
        size_t size = range->end - range->start;
        AUTO_FREE(uint64_t) words = xmalloc(size);
        size_t count = live->memory->read(live->memory, range->start, words, size) / WORD;
        for (size_t i = 0; i + 2 < count; i++)
            if (is_list_of_spans(live, (struct go_slice){words[i], words[i + 1], words[i + 2]}))
                return range->start + i * WORD;
    }
    return 0;
}

static uint64_t find_processors(const struct go_image *image, const struct remote *live)
{
    AUTO_OWNER(struct go_references, addresses) references = {0};
    go_add_references(image, "runtime.procresize", &references);
    VECTOR_EACH (address, &references.addresses) {
        struct go_slice list;
        bool fits = memory_read(live->memory, *address, &list, sizeof(list)) && list.count &&
                    list.count <= list.capacity && list.capacity <= MOST_PROCESSORS;
        for (uint64_t i = 0, id; fits && i < list.count; i++)
            fits = remote_read(live, remote_word(live, list.items + i * WORD), PROCESSOR_ID, &id) &&
                   id == i;
        if (fits)
            return *address;
    }
    return 0;
}

bool go_allocator_find(const struct go_layout *layout, struct memory *live,
                       const struct ranges *present, struct go_allocator *allocator)
{
    const struct go_image *image = layout->image;
    if (!go_layout_of_type(image, "runtime.procresize", live, fields, ARRAY_SIZE(fields),
                           &allocator->fields))
        return false;
    struct ranges globals = {0};
    ranges_add(&globals, image->globals[1].start, image->globals[1].end);
    ranges_add(&globals, image->plain_globals.start, image->plain_globals.end);
    ranges_tidy(&globals);
    ranges_intersect(&globals, present);
    allocator->all_spans = search_globals(&(struct remote){&allocator->fields, live}, &globals);
    allocator->all_processors = find_processors(image, &(struct remote){&allocator->fields, live});
    ranges_free(&globals);
    return allocator->all_spans;
}

static void index_span(struct go_heap *heap, struct go_span span)
{
    vector_push(&heap->spans, span);
    uint32_t *pages = NULL;
    for (uint64_t page = span.start; page < span.start + span.size; page += GO_PAGE) {
        if (!pages || page % ARENA_SIZE == 0)
            pages = hash_map_pointer(&heap->arenas, page / ARENA_SIZE);
        if (!pages) {
            pages = arena_alloc(&heap->arena, ARENA_SIZE / GO_PAGE * sizeof(*pages));
            hash_map_put(&heap->arenas, page / ARENA_SIZE, (uintptr_t)pages);
        }
        pages[page % ARENA_SIZE / GO_PAGE] = (uint32_t)heap->spans.count;
    }
}

bool go_heap_read(struct go_heap *heap, const struct go_allocator *allocator, struct memory *memory,
                  int64_t deadline)
{
    *heap = (struct go_heap){allocator, .lowest = UINT64_MAX};
    const struct layout *layout = &allocator->fields;
    struct go_slice list;
    if (!memory_read(memory, allocator->all_spans, &list, sizeof(list)) || list.count > MOST_SPANS)
        return false;
    uint64_t highest = 0;
    uint8_t bytes[LONGEST_RECORD];
    size_t extent = MIN(layout_extent(layout, SPAN_START, SPAN_SPECIALS), sizeof(bytes));
    for (uint64_t i = 0, address; i < list.count; i++) {
        if (!memory_read_u64(memory, list.items + i * WORD, &address) ||
            !memory_read(memory, address, bytes, extent) ||
            (i % SPANS_BETWEEN_CLOCKS == 0 && deadline_passed(deadline)))
            return false;
        struct span record = {address, extent, bytes};
        struct go_span span = {record_get(layout, record, SPAN_START),
                               record_get(layout, record, SPAN_PAGES) * GO_PAGE,
                               record_get(layout, record, SPAN_OBJECT_SIZE),
                               record_get(layout, record, SPAN_SPECIALS),
                               !(record_get(layout, record, SPAN_CLASS) & WITHOUT_POINTERS)};
        if (record_get(layout, record, SPAN_STATE) != IN_USE || span.size > LARGEST_SPAN ||
            span.start % GO_PAGE || !span.object_size || span.object_size > span.size)
            continue;
        index_span(heap, span);
        heap->used += record_get(layout, record, SPAN_OBJECTS) * span.object_size;
        heap->lowest = MIN(heap->lowest, span.start);
        highest = MAX(highest, span.start + span.size);
    }
    heap->width = highest ? highest - heap->lowest : 0;
    return highest;
}

void go_heap_free(struct go_heap *heap)
{
    vector_free(&heap->spans);
    hash_map_free(&heap->arenas);
    arena_free(&heap->arena);
}

const struct go_span *go_span_of(struct go_heap *heap, uint64_t pointer)
{
    if (pointer - heap->lowest >= heap->width)
        return NULL;
    if (pointer / ARENA_SIZE != heap->recent_arena) {
        heap->recent_arena = pointer / ARENA_SIZE;
        heap->recent_pages = hash_map_pointer(&heap->arenas, heap->recent_arena);
    }
    uint32_t number = heap->recent_pages ? heap->recent_pages[pointer % ARENA_SIZE / GO_PAGE] : 0;
    return number ? &heap->spans.items[number - 1] : NULL;
}

static uint64_t resolve(void *heap, uint64_t pointer)
{
    const struct go_span *span = go_span_of(heap, pointer);
    if (!span)
        return 0;
    // A large object has a span to itself, so the division needs only 32 bits.
    uint64_t inside = span->size > UINT32_MAX
                          ? pointer - span->start
                          : (uint32_t)(pointer - span->start) % (uint32_t)span->object_size;
    return pointer - inside + (span->has_pointers ? 0 : WITHOUT_REFERENCES);
}

uint64_t go_object_of(struct go_heap *heap, uint64_t pointer)
{
    return resolve(heap, pointer) & ~(uint64_t)WITHOUT_REFERENCES;
}

/* A goroutine's record starts with its stack's bounds. The upper is the next span's first object.
 */
static bool starts_with_stack(struct go_heap *heap, const uint8_t head[OBJECT_HEAD_SIZE])
{
    struct address_range stack;
    memcpy(&stack, head, sizeof(stack));
    uint64_t size = stack.end - stack.start;
    return size >= LEAST_STACK && size <= GIB && !(size & (size - 1)) && stack.start &&
           stack.start % LEAST_STACK == 0 && !go_span_of(heap, stack.start);
}

static struct object_part visit(void *heap, uint64_t object, const uint8_t head[OBJECT_HEAD_SIZE])
{
    return (struct object_part){starts_with_stack(heap, head) ? sizeof(struct address_range) : 0,
                                go_span_of(heap, object)->object_size};
}

struct object_graph go_heap_graph(struct go_heap *heap, struct memory *source,
                                  const struct ranges *present, int64_t deadline)
{
    return (struct object_graph){source,         present,         deadline,          WORD,
                                 .visit = visit, .context = heap, .resolve = resolve};
}

/* Releases number the kinds differently. Only a profile's record points to neither code nor heap.
 */
void go_add_specials(struct go_heap *heap, struct memory *memory, const struct module_set *modules,
                     struct marking *marking)
{
    struct remote remote = {&heap->allocator->fields, memory};
    VECTOR_EACH (span, &heap->spans) {
        uint64_t special = span->specials;
        for (size_t count = 0; special && count < MOST_SPECIALS; count++) {
            uint64_t words[SPECIAL_WORDS] = {0};
            memory->read(memory, special + remote_size(&remote, SPECIAL), words, sizeof(words));
            bool is_root = false;
            for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
                marking_add_root(marking, words[i]);
                is_root |=
                    i < 2 && (go_span_of(heap, words[i]) || module_set_find(modules, words[i]));
            }
            if (is_root)
                marking_add_root(marking,
                                 span->start + remote_get(&remote, special, SPECIAL_OFFSET));
            special = remote_get(&remote, special, SPECIAL_NEXT);
        }
    }
}

void go_add_timers(struct go_heap *heap, struct memory *memory, struct marking *marking)
{
    struct remote remote = {&heap->allocator->fields, memory};
    struct go_slice list = {0};
    memory_read(memory, heap->allocator->all_processors, &list, sizeof(list));
    for (uint64_t i = 0; i < MIN(list.count, MOST_PROCESSORS); i++) {
        uint64_t processor = remote_word(&remote, list.items + i * WORD);
        const struct go_span *span = go_span_of(heap, processor);
        if (!span || span->object_size < remote_size(&remote, PROCESSOR))
            continue;
        uint64_t timers = remote_address(&remote, processor, PROCESSOR_TIMERS);
        marking_leave_out(marking, go_object_of(heap, processor));
        marking_read_frames(marking, (struct address_range){
                                         timers, timers + remote_size(&remote, PROCESSOR_TIMERS)});
    }
}
