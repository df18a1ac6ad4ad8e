/*
 * Following one reference at a time would cost a system call for each. So an object that is reached
 * is only noted in its block, and a block is read once for all that are waiting in it.
 */
#include "remote/marking.h"

#include "base/clock.h"
#include "base/hash_map.h"
#include "remote/record.h"

#define WORD sizeof(uint64_t)
#define BLOCK_SIZE (32 * KIB)
#define BITMAP_WORDS (BLOCK_SIZE / WORD / 64)
#define RECENT_BLOCKS 1024
/* A list that is scattered over the heap comes to each block for one object. */
#define SHORT_READ 512
#define BLOCKS_BETWEEN_CLOCKS 64

struct block {
    uint64_t start;
    uint64_t marked[BITMAP_WORDS], waiting[BITMAP_WORDS], watched[BITMAP_WORDS];
    uint32_t waiting_count;
    bool is_queued;
    struct block *next;
};

struct marking {
    struct object_graph graph;
    uint64_t lowest, width;
    struct hash_map blocks;
    struct block *recent[RECENT_BLOCKS], *first, *last;
    VECTOR(uint64_t) reached; /* of the watched */
    struct arena arena;
    struct span window;
    uint8_t bytes[BLOCK_SIZE + SHORT_READ];
};

struct marking *marking_new(const struct object_graph *graph)
{
    struct marking *marking = xcalloc(1, sizeof(*marking));
    marking->graph = *graph;
    if (graph->memory->list.count) {
        marking->lowest = graph->memory->list.items->start;
        marking->width = vector_last(&graph->memory->list)->end - marking->lowest;
    }
    return marking;
}

static struct block *find_block(struct marking *marking, uint64_t start)
{
    struct block *block = hash_map_pointer(&marking->blocks, start);
    if (!block && ranges_overlap(marking->graph.memory, start, start + BLOCK_SIZE)) {
        block = arena_alloc(&marking->arena, sizeof(*block));
        block->start = start;
        hash_map_put(&marking->blocks, start, (uintptr_t)block);
    }
    if (block)
        marking->recent[start / BLOCK_SIZE % RECENT_BLOCKS] = block;
    return block;
}

static inline struct block *block_of(struct marking *marking, uint64_t object)
{
    if (object - marking->lowest >= marking->width || object % WORD)
        return NULL;
    struct block *block = marking->recent[object / BLOCK_SIZE % RECENT_BLOCKS];
    return block && object - block->start < BLOCK_SIZE
               ? block
               : find_block(marking, align_down(object, BLOCK_SIZE));
}

__attribute__((always_inline)) static inline void reach(struct marking *marking, uint64_t object)
{
    bool is_leaf = false;
    if (marking->graph.resolve) {
        object = marking->graph.resolve(marking->graph.context, object);
        is_leaf = object & WITHOUT_REFERENCES;
        object -= is_leaf;
    }
    struct block *block = block_of(marking, object);
    uint64_t index = object % BLOCK_SIZE / WORD, bit = UINT64_C(1) << index % 64;
    if (!block || block->marked[index / 64] & bit)
        return;
    block->marked[index / 64] |= bit;
    if (block->watched[index / 64] & bit)
        vector_push(&marking->reached, object);
    if (is_leaf || block->waiting[index / 64] & bit)
        return;
    block->waiting[index / 64] |= bit;
    block->waiting_count++;
    if (block->is_queued)
        return;
    block->is_queued = true;
    block->next = NULL;
    *(marking->first ? &marking->last->next : &marking->first) = block;
    marking->last = block;
}

void marking_add_root(struct marking *marking, uint64_t object)
{
    reach(marking, object);
}

__attribute__((always_inline)) static inline void reach_each(struct marking *marking,
                                                             struct span bytes)
{
    const struct object_graph *graph = &marking->graph;
    uint64_t base = graph->base - graph->tag;
    unsigned shift = graph->shift;
    if (graph->width == sizeof(uint32_t))
        for (size_t at = 0; at + sizeof(uint32_t) <= bytes.size; at += sizeof(uint32_t)) {
            uint32_t reference;
            memcpy(&reference, bytes.bytes + at, sizeof(reference));
            if (reference)
                reach(marking, base + ((uint64_t)reference << shift));
        }
    else
        for (size_t at = 0; at + WORD <= bytes.size; at += WORD) {
            uint64_t reference;
            memcpy(&reference, bytes.bytes + at, sizeof(reference));
            reach(marking, base + reference);
        }
}

void marking_add_roots(struct marking *marking, struct span bytes)
{
    reach_each(marking, bytes);
}

/* The bytes from an address on: at least `least` unless they cannot be read, which gives none. */
static inline struct span bytes_at(struct marking *marking, uint64_t address, size_t least,
                                   size_t wanted)
{
    struct span *window = &marking->window;
    if (address < window->start || address + least > window->start + window->size) {
        const struct ranges *memory = marking->graph.memory;
        size_t after = vector_upper_bound(&memory->list, .start, address);
        uint64_t end = after ? memory->list.items[after - 1].end : 0;
        struct memory *source = marking->graph.source;
        size_t size = address < end
                          ? source->read(source, address, marking->bytes,
                                         MIN(MIN(wanted, sizeof(marking->bytes)), end - address))
                          : 0;
        // The last object of a range may be shorter than a head.
        memset(marking->bytes + size, 0, size && size < least ? least - size : 0);
        *window = (struct span){address, size ? MAX(size, least) : 0, marking->bytes};
    }
    uint64_t offset = address - window->start;
    return (struct span){address, window->size - offset, window->bytes + offset};
}

void marking_add_frames(struct marking *marking, struct span bytes)
{
    marking_add_roots(marking, bytes);
    for (size_t at = 0; marking->graph.width < WORD && at < bytes.size; at += WORD)
        reach(marking, record_word(bytes, at));
}

bool marking_read_frames(struct marking *marking, struct address_range frames)
{
    struct memory *memory = marking->graph.source;
    uint8_t bytes[4 * SMALL_PAGE];
    for (uint64_t at = align_down(frames.start, WORD); at < frames.end; at += sizeof(bytes)) {
        size_t wanted = MIN(frames.end - at, sizeof(bytes));
        size_t size = memory->read(memory, at, bytes, wanted);
        marking_add_frames(marking, (struct span){at, align_down(size, WORD), bytes});
        if (size < wanted)
            return false;
    }
    return true;
}

/* A collection since the copy has changed the references even on a sleeper's stack. */
void marking_add_stack(struct marking *marking, const struct thread *thread, struct span stack)
{
    marking_read_frames(marking, (struct address_range){stack.start, stack.start + stack.size});
    marking_add_frames(marking, (struct span){.size = sizeof(thread->registers.value),
                                              (const uint8_t *)thread->registers.value});
}

static void visit(struct marking *marking, uint64_t object, size_t read_ahead)
{
    const struct object_graph *graph = &marking->graph;
    struct span bytes = bytes_at(marking, object, OBJECT_HEAD_SIZE, read_ahead);
    if (!bytes.size)
        return;
    struct object_part part = graph->visit(graph->context, object, bytes.bytes);
    for (uint64_t at = object + part.start, end = object + part.end; at + graph->width <= end;
         at += bytes.size) {
        bytes = bytes_at(marking, at, graph->width, MAX(end - at, read_ahead));
        bytes.size = MIN(bytes.size, end - at) & -(uint64_t)graph->width;
        reach_each(marking, bytes);
        // An array may have pages that were never touched.
        if (!bytes.size) {
            size_t next = vector_upper_bound(&graph->memory->list, .start, at);
            if (next == graph->memory->list.count)
                return;
            bytes.size = graph->memory->list.items[next].start - at;
        }
    }
}

static void empty_block(struct marking *marking, struct block *block)
{
    for (size_t word = 0, visited = 0; block->waiting_count; word = (word + 1) % BITMAP_WORDS) {
        while (block->waiting[word]) {
            unsigned bit = (unsigned)__builtin_ctzll(block->waiting[word]);
            uint64_t offset = (word * 64 + bit) * WORD;
            block->waiting[word] &= ~(UINT64_C(1) << bit);
            bool is_lone = --block->waiting_count + visited++ < 2;
            // A list may run downwards.
            if (!is_lone && block->start + offset - marking->window.start >= marking->window.size)
                bytes_at(marking, block->start, OBJECT_HEAD_SIZE, sizeof(marking->bytes));
            visit(marking, block->start + offset,
                  is_lone ? SHORT_READ : sizeof(marking->bytes) - offset);
        }
    }
}

bool marking_run_to_watched(struct marking *marking, uint64_t *reached)
{
    for (size_t count = 0; marking->first && !marking->reached.count; count++) {
        if (count % BLOCKS_BETWEEN_CLOCKS == 0 && deadline_passed(marking->graph.deadline))
            return false;
        struct block *block = marking->first;
        marking->first = block->next;
        empty_block(marking, block);
        block->is_queued = false;
    }
    *reached = marking->reached.count ? marking->reached.items[--marking->reached.count] : 0;
    return true;
}

bool marking_run(struct marking *marking)
{
    for (uint64_t reached = 1; reached;)
        if (!marking_run_to_watched(marking, &reached))
            return false;
    return true;
}

void marking_leave_out(struct marking *marking, uint64_t object)
{
    struct block *block = block_of(marking, object);
    uint64_t index = object % BLOCK_SIZE / WORD;
    if (block)
        block->marked[index / 64] |= UINT64_C(1) << index % 64;
}

void marking_let_in(struct marking *marking, uint64_t object)
{
    struct block *block = block_of(marking, object);
    uint64_t index = object % BLOCK_SIZE / WORD;
    if (block)
        block->marked[index / 64] &= ~(UINT64_C(1) << index % 64);
    reach(marking, object);
}

bool marking_watch(struct marking *marking, uint64_t object)
{
    struct block *block = block_of(marking, object);
    uint64_t index = object % BLOCK_SIZE / WORD, bit = UINT64_C(1) << index % 64;
    if (block) {
        block->marked[index / 64] &= ~bit;
        block->watched[index / 64] |= bit;
    }
    return block;
}

bool marking_has(struct marking *marking, uint64_t object)
{
    const struct block *block = hash_map_pointer(&marking->blocks, align_down(object, BLOCK_SIZE));
    uint64_t index = object % BLOCK_SIZE / WORD;
    return block && block->marked[index / 64] >> index % 64 & 1;
}

void marking_free(struct marking *marking)
{
    hash_map_free(&marking->blocks);
    vector_free(&marking->reached);
    arena_free(&marking->arena);
    free(marking);
}
