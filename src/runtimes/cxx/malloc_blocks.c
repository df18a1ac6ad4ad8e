/*
 * From glibc's malloc/malloc.c. A block's size stands in the word before it, with a bit for whether
 * the block before is in use. Merged blocks keep stale sizes, so only a walk from the start tells.
 */
#include "runtimes/cxx/malloc_blocks.h"

#include "base/clock.h"

#define WORD sizeof(uint64_t)
#define ALIGNMENT 16
#define SMALLEST 32
#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
/* A thread's heap starts with its arena, and a static program's with its thread's variables. */
#define LONGEST_PREFACE (8 * KIB)

struct heap_walk {
    struct memory *memory;
    const struct mapping *mapping;
    const struct ranges *present;
    const uint64_t *addresses;
    size_t count;
    struct block_use *uses;
    int64_t deadline;
};

static uint64_t head_of(const struct heap_walk *walk, uint64_t block)
{
    uint64_t head = 0;
    if (ranges_overlap(walk->present, block - WORD, block))
        memory_read_u64(walk->memory, block - WORD, &head);
    return head;
}

/* The last block is free, and ends with a page. Returns whether the walk has come to it. */
static bool walk_from(const struct heap_walk *walk, uint64_t block)
{
    size_t next = 0;
    uint64_t head = head_of(walk, block);
    if (!(head & PREVIOUS_IN_USE) || block > walk->addresses[0])
        return false;
    for (size_t steps = 1; steps % MIB || !deadline_passed(walk->deadline); steps++) {
        uint64_t size = head & ~(WORD - 1), end = block + size - ALIGNMENT;
        if (size < SMALLEST || size % ALIGNMENT || head & IS_MAPPED ||
            size > walk->mapping->end - block + ALIGNMENT)
            return false;
        head = end < walk->mapping->end ? head_of(walk, block + size) : 0;
        // A full heap of a thread ends in two marks.
        bool is_last = head < SMALLEST && (end % SMALL_PAGE == 0 || head & ALIGNMENT);
        for (; next < walk->count && (is_last || walk->addresses[next] < end + WORD); next++) {
            uint64_t address = walk->addresses[next];
            walk->uses[next] =
                (struct block_use){!(head & PREVIOUS_IN_USE) || address >= end + WORD ? USE_FREE
                                   : address == block                                 ? USE_START
                                                                                      : USE_INSIDE,
                                   end + WORD - address};
        }
        if (next == walk->count && (is_last || steps > SMALL_PAGE))
            return steps > 1;
        block += size;
    }
    return false;
}

void malloc_blocks_find(struct memory *memory, const struct maps *maps,
                        const struct ranges *present, const uint64_t *addresses, size_t count,
                        struct block_use *uses, int64_t deadline)
{
    for (size_t first = 0, after = 1; first < count; first = after++) {
        const struct mapping *mapping = maps_find(maps, addresses[first]);
        while (mapping && after < count && addresses[after] < mapping->end)
            after++;
        struct heap_walk walk = {memory,        mapping,      present, addresses + first,
                                 after - first, uses + first, deadline};
        bool is_known = false;
        for (uint64_t at = ALIGNMENT; mapping && !is_known && at < LONGEST_PREFACE; at += ALIGNMENT)
            is_known = walk_from(&walk, mapping->start + at);
        if (!is_known)
            memset(uses + first, 0, (after - first) * sizeof(*uses));
    }
}
