#include "remote/read_plan.h"

/* Copying a gap of this size is cheaper than starting another range. */
#define JOINED_GAP 512
/* Reads beyond this many still work, one at a time. */
#define MAX_RANGES (4 * MIB)

static size_t read_and_note(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct read_plan *plan = CONTAINER_OF(self, struct read_plan, memory);
    size_t got = plan->source->read(plan->source, address, buffer, size);
    if (got && plan->ranges.count < MAX_RANGES)
        vector_push(&plan->ranges, (struct address_range){address, address + got});
    return got;
}

void read_plan_init(struct read_plan *plan, struct memory *source)
{
    *plan = (struct read_plan){{read_and_note}, source};
}

size_t read_plan_finish(struct read_plan *plan)
{
    vector_sort_by(&plan->ranges, .start);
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
}

static size_t read_planned(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct planned_copier *planned = CONTAINER_OF(self, struct planned_copier, copier.memory);
    size_t after = vector_upper_bound(&planned->plan->ranges, .start, address);
    if (after) {
        const struct span *span = &planned->fetched[after - 1];
        uint64_t offset = address - planned->plan->ranges.items[after - 1].start;
        if (offset < span->size && size <= span->size - offset) {
            memcpy(buffer, span->bytes + offset, size);
            return size;
        }
    }
    struct memory *target = &planned->stop->memory;
    return target->read(target, address, buffer, size);
}

static void copy_in_stop(struct copier *self, const struct address_range *ranges, size_t count,
                         struct span *copied)
{
    struct copier *stop = CONTAINER_OF(self, struct planned_copier, copier)->stop;
    stop->copy(stop, ranges, count, copied);
    self->exhausted = stop->exhausted;
}

void planned_copier_fetch(struct planned_copier *planned, const struct read_plan *plan,
                          struct copier *stop)
{
    *planned = (struct planned_copier){*stop, stop, plan,
                                       xcalloc(plan->ranges.count, sizeof(struct span))};
    planned->copier.memory.read = read_planned;
    planned->copier.copy = copy_in_stop;
    copy_in_stop(&planned->copier, plan->ranges.items, plan->ranges.count, planned->fetched);
}

void planned_copier_free(struct planned_copier *planned)
{
    free(planned->fetched);
}
