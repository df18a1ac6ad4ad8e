#include "runtimes/registry/read_plan.h"

/* Copying a gap of this size is cheaper than starting another range. */
#define JOINED_GAP 512
/* Reads beyond this many still work, one at a time. */
#define MAX_RANGES (4 * MIB)

#define BLOCK_SIZE 1024
#define CACHED_BLOCKS 256

/* Names and neighbouring records are read again and again, and a rehearsal may see them stale. */
struct cached_block {
    uint64_t start;
    size_t size;
    uint8_t bytes[BLOCK_SIZE];
};

static size_t read_cached(struct read_plan *plan, uint64_t address, void *buffer, size_t size)
{
    uint64_t start = align_down(address, BLOCK_SIZE), offset = address - start;
    if (size > BLOCK_SIZE - offset)
        return plan->target->read(plan->target, address, buffer, size);
    struct cached_block *block = &plan->cache[start / BLOCK_SIZE % CACHED_BLOCKS];
    if (block->start != start) {
        block->start = start;
        block->size = plan->target->read(plan->target, start, block->bytes, BLOCK_SIZE);
    }
    if (block->size < offset + size)
        return 0;
    memcpy(buffer, block->bytes + offset, size);
    return size;
}

static size_t read_and_note(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct read_plan *plan = CONTAINER_OF(self, struct read_plan, memory);
    size_t got = read_cached(plan, address, buffer, size);
    if (got && plan->ranges.count < MAX_RANGES)
        vector_push(&plan->ranges, (struct address_range){address, address + got});
    return got;
}

void read_plan_init(struct read_plan *plan, struct memory *target)
{
    *plan = (struct read_plan){.memory.read = read_and_note, .target = target};
    plan->cache = xcalloc(CACHED_BLOCKS, sizeof(*plan->cache));
}

size_t read_plan_finish(struct read_plan *plan)
{
    vector_sort(&plan->ranges, compare_leading_u64);
    struct address_range *ranges = plan->ranges.items;
    size_t kept = 0, total = 0;
    for (size_t i = 0; i < plan->ranges.count; i++) {
        if (kept && ranges[i].start <= ranges[kept - 1].end + JOINED_GAP)
            ranges[kept - 1].end = MAX(ranges[kept - 1].end, ranges[i].end);
        else
            ranges[kept++] = ranges[i];
    }
    plan->ranges.count = kept;
    VECTOR_EACH (range, &plan->ranges)
        total += range->end - range->start;
    return total;
}

void read_plan_free(struct read_plan *plan)
{
    vector_free(&plan->ranges);
    free(plan->cache);
}

static size_t read_planned(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct planned_memory *planned = CONTAINER_OF(self, struct planned_memory, memory);
    size_t after = vector_upper_bound(&planned->plan->ranges, address);
    if (after) {
        const struct span *span = &planned->fetched[after - 1];
        uint64_t offset = address - planned->plan->ranges.items[after - 1].start;
        if (offset < span->size && size <= span->size - offset) {
            memcpy(buffer, span->bytes + offset, size);
            return size;
        }
    }
    struct memory *target = &planned->copier->memory;
    return target->read(target, address, buffer, size);
}

void planned_memory_fetch(struct planned_memory *planned, const struct read_plan *plan,
                          struct copier *copier)
{
    *planned = (struct planned_memory){
        .memory.read = read_planned,
        .copier = copier,
        .plan = plan,
        .fetched = xcalloc(plan->ranges.count + 1, sizeof(struct span)),
    };
    copier->copy(copier, plan->ranges.items, plan->ranges.count, planned->fetched);
}

void planned_memory_free(struct planned_memory *planned)
{
    free(planned->fetched);
}
