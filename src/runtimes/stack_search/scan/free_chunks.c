#include "runtimes/stack_search/scan/free_chunks.h"

#include "base/clock.h"
#include "base/text.h"
#include "target/target.h"

#include <elf.h>

#define ARENA_HEAP_ALIGNMENT (64 * MIB)
#define SMALLEST_CHUNK 32
#define PREVIOUS_IN_USE 1
#define FLAG_BITS 7

struct chunk_header {
    uint64_t previous_size; /* if that one is free */
    uint64_t size_and_flags;
};

struct heap_info {
    uint64_t arena;
    uint64_t previous;
    uint64_t size;
};

struct reader {
    const struct heap_walk *walk;
    struct address_range held; /* what is in `bytes` */
    uint8_t bytes[SMALL_PAGE];
};

static uint64_t size_of(struct chunk_header header)
{
    return header.size_and_flags & ~(uint64_t)FLAG_BITS;
}

/* What is read must not cross a page. */
static bool read_resident(struct reader *reader, uint64_t address, void *buffer, size_t size)
{
    struct address_range *held = &reader->held;
    if (address < held->start || address >= held->end || size > held->end - address) {
        // After a long step, such as over a stack, the next is likely to be long too.
        bool reads_ahead = address - held->end < SMALL_PAGE;
        size_t wanted = reads_ahead ? SMALL_PAGE - address % SMALL_PAGE : size;
        const struct heap_walk *walk = reader->walk;
        *held = (struct address_range){0};
        if (!ranges_contain(walk->resident, address) || deadline_passed(walk->deadline) ||
            walk->target->memory.read(&walk->target->memory, address, reader->bytes, wanted) <
                wanted)
            return false;
        *held = (struct address_range){address, address + wanted};
    }
    memcpy(buffer, reader->bytes + (address - held->start), size);
    return true;
}

static void note(struct free_chunks *chunks, const struct heap_walk *walk, struct free_chunk chunk)
{
    if (ranges_overlap(walk->matters, chunk.start, chunk.start + chunk.size))
        vector_push(&chunks->list, chunk);
}

static void walk_heap(struct free_chunks *chunks, struct reader *reader, uint64_t at, uint64_t end)
{
    const struct ranges *walk_to = reader->walk->walk_to;
    if (at >= end || !ranges_overlap(walk_to, at, end))
        return;
    uint64_t last =
        walk_to->list.items[vector_upper_bound(&walk_to->list, .start, end - 1) - 1].end;
    struct chunk_header header, next;
    if (!read_resident(reader, at, &header, sizeof(header)))
        return;
    for (; at < last; at += size_of(header), header = next) {
        uint64_t size = size_of(header);
        if (size < SMALLEST_CHUNK || size % sizeof(header) || size > end - at)
            return;
        if (at + size == end) {
            note(chunks, reader->walk, (struct free_chunk){at, size, .is_top = true});
            return;
        }
        if (!read_resident(reader, at + size, &next, sizeof(next)))
            return;
        if (!(next.size_and_flags & PREVIOUS_IN_USE))
            note(chunks, reader->walk, (struct free_chunk){at, size, .is_top = false});
    }
}

/* The heap of a thread's arena starts with a heap_info, and its first heap with the arena too. */
static void walk_arena_heap(struct free_chunks *chunks, struct reader *reader, uint64_t start)
{
    struct heap_info heap;
    if (!read_resident(reader, start, &heap, sizeof(heap)) || heap.size > ARENA_HEAP_ALIGNMENT)
        return;
    uint64_t info_size = heap.arena % ARENA_HEAP_ALIGNMENT;
    if (info_size < sizeof(heap) || info_size > 64 || info_size % sizeof(struct chunk_header))
        return;
    uint64_t first = start + info_size;
    if (heap.arena != first) {
        walk_heap(chunks, reader, first, start + heap.size);
        return;
    }
    // sizeof(struct malloc_state) from glibc 2.43 on, before 2.27, and between. In a longer arena,
    // the word that would be the first chunk's size is even.
    static const uint64_t arena_sizes[] = {2112, 2192, 2200};
    struct chunk_header header = {0};
    for (size_t i = 0; i < ARRAY_SIZE(arena_sizes) && !(header.size_and_flags & PREVIOUS_IN_USE);
         i++) {
        first = align_up(heap.arena + arena_sizes[i], sizeof(header));
        read_resident(reader, first, &header, sizeof(header));
    }
    walk_heap(chunks, reader, first, start + heap.size);
}

/* In a static program the first thread's variables come first. The first chunk is its tcache.
 * Before glibc 2.26 there is none, and only a heap that starts with a chunk can be walked. */
static void walk_main_heap(struct free_chunks *chunks, struct reader *reader, uint64_t start,
                           uint64_t end)
{
    enum { FARTHEST = 64 * KIB, SMALLEST_TCACHE = 0x250, LARGEST_TCACHE = 0x400 };
    struct chunk_header header;
    for (uint64_t at = start; at < MIN(end, start + FARTHEST); at += sizeof(header)) {
        if (read_resident(reader, at, &header, sizeof(header)) && header.previous_size == 0 &&
            header.size_and_flags % sizeof(header) == PREVIOUS_IN_USE &&
            size_of(header) >= (at == start ? SMALLEST_CHUNK : SMALLEST_TCACHE) &&
            size_of(header) <= (at == start ? end - start : LARGEST_TCACHE)) {
            walk_heap(chunks, reader, at, end);
            return;
        }
    }
}

/* A core file does not name the heap. It has no file, and is not far above the program. */
static bool may_be_main_heap(const struct heap_walk *walk, const struct mapping *mapping)
{
    if (!walk->target->core)
        return same_string(mapping->path, "[heap]");
    return mapping->writable && !mapping->path[0] &&
           mapping->start - target_auxv(walk->target, AT_ENTRY) < 2 * GIB;
}

void free_chunks_find(struct free_chunks *chunks, const struct heap_walk *walk)
{
    struct reader reader = {.walk = walk};
    AUTO_OWNER(struct ranges, list) main_heap = {0};
    VECTOR_EACH (mapping, &walk->maps->list) {
        if (may_be_main_heap(walk, mapping)) {
            ranges_add(&main_heap, mapping->start, mapping->end);
        } else if (mapping->writable && !mapping->inode) {
            for (uint64_t start = align_up(mapping->start, ARENA_HEAP_ALIGNMENT);
                 start < mapping->end; start += ARENA_HEAP_ALIGNMENT)
                walk_arena_heap(chunks, &reader, start);
        }
    }
    VECTOR_EACH (heap, &main_heap.list)
        walk_main_heap(chunks, &reader, heap->start, heap->end);
}

void free_chunks_add_marks(const struct free_chunks *chunks, struct ranges *wanted)
{
    AUTO_OWNER(struct ranges, list) marks = {0};
    VECTOR_EACH (chunk, &chunks->list) {
        uint64_t end = chunk->start + chunk->size;
        ranges_add(&marks, chunk->start, chunk->start + sizeof(struct chunk_header));
        if (!chunk->is_top)
            ranges_add(&marks, end, end + sizeof(struct chunk_header));
    }
    ranges_tidy(&marks);
    ranges_unite(wanted, &marks);
}

static bool is_still_free(const struct free_chunk *chunk, struct memory *snapshot)
{
    struct chunk_header header, next;
    if (!memory_read(snapshot, chunk->start, &header, sizeof(header)) ||
        size_of(header) != chunk->size)
        return false;
    return chunk->is_top ||
           (memory_read(snapshot, chunk->start + chunk->size, &next, sizeof(next)) &&
            next.previous_size == chunk->size && !(next.size_and_flags & PREVIOUS_IN_USE));
}

void free_chunks_confirm(const struct free_chunks *chunks, struct memory *snapshot,
                         struct ranges *freed)
{
    // A header's first word belongs to the chunk before it.
    VECTOR_EACH (chunk, &chunks->list)
        if (is_still_free(chunk, snapshot))
            ranges_add(freed, chunk->start + sizeof(struct chunk_header),
                       chunk->start + chunk->size);
    ranges_tidy(freed);
}
