#include "runtimes/go/copy.h"

#define BATCH 512
#define SAMPLES 32
#define LARGEST_STACK_COPY (64 * MIB)
#define SMALL_STACK (64 * KIB)
#define USUAL_STACK_USE KIB

struct batch {
    size_t count;
    struct address_range ranges[2 * BATCH];
};

/* A running goroutine's sp is in a thread's registers, or in a signal frame. */
static uint64_t lowest_in_use(const struct goroutine *goroutine, const struct copier *copier)
{
    if (!goroutine->machine)
        return goroutine->sp;
    if (goroutine->stack_high - goroutine->stack_low <= SMALL_STACK)
        return goroutine->stack_low;
    for (size_t i = 0; i < copier->thread_count; i++) {
        const struct thread *thread = &copier->threads[i];
        if (thread_has_registers(thread) && thread->stack.size &&
            go_on_stack(goroutine, thread->stack.start))
            return thread->stack.start;
    }
    return goroutine->status == GO_RUNNING ? goroutine->stack_low : goroutine->sp;
}

static void add_goroutine(const struct go_layout *layout, const struct copier *copier,
                          const uint8_t *record, struct batch *batch)
{
    struct goroutine goroutine;
    if (!go_decode(layout, record, &goroutine))
        return;
    uint64_t low = lowest_in_use(&goroutine, copier);
    if (go_on_stack(&goroutine, low))
        batch->ranges[batch->count++] =
            (struct address_range){low, low + MIN(goroutine.stack_high - low, LARGEST_STACK_COPY)};
    uint64_t machine = goroutine.machine ? goroutine.machine : goroutine.locked_machine;
    if (machine)
        batch->ranges[batch->count++] = (struct address_range){machine, machine + layout->m.size};
}

/* Records made one after another are neighbours, and a range costs more than its bytes do. */
static void add_record(struct batch *batch, uint64_t address, size_t size)
{
    struct address_range *last = batch->count ? &batch->ranges[batch->count - 1] : NULL;
    if (last && address >= last->end && address - last->end < GO_LARGEST_RECORD)
        last->end = address + size;
    else
        batch->ranges[batch->count++] = (struct address_range){address, address + size};
}

static void copy_batch(const struct go_layout *layout, struct copier *copier,
                       const uint64_t *addresses, size_t count)
{
    struct batch records = {0}, more = {0};
    struct span copied[BATCH];
    size_t range_of[BATCH];
    for (size_t i = 0; i < count; i++) {
        add_record(&records, addresses[i], layout->g.size);
        range_of[i] = records.count - 1;
    }
    copier->copy(copier, records.ranges, records.count, copied);
    for (size_t i = 0; i < count; i++) {
        const struct span *span = &copied[range_of[i]];
        uint64_t offset = addresses[i] - records.ranges[range_of[i]].start;
        if (offset + layout->g.size <= span->size)
            add_goroutine(layout, copier, span->bytes + offset, &more);
    }
    copier->copy(copier, more.ranges, more.count, NULL);
}

void go_copy(const struct go_layout *layout, struct copier *copier)
{
    struct go_slice list;
    if (!go_read_list(layout, &copier->memory, &list))
        return;
    for (uint64_t done = 0; done < list.count && !copier->exhausted; done += BATCH) {
        uint64_t addresses[BATCH];
        size_t count = MIN(list.count - done, BATCH);
        if (!memory_read(&copier->memory, list.items + done * sizeof(*addresses), addresses,
                         count * sizeof(*addresses)))
            return;
        copy_batch(layout, copier, addresses, count);
    }
}

size_t go_copy_size(const struct go_layout *layout, struct memory *live)
{
    struct go_slice list;
    if (!go_read_list(layout, live, &list))
        return 0;
    size_t stack_bytes = 0;
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint8_t record[GO_LARGEST_RECORD];
        uint64_t address, index = i * list.count / SAMPLES;
        struct goroutine goroutine;
        if (memory_read_u64(live, list.items + index * sizeof(address), &address) &&
            memory_read(live, address, record, layout->g.size) &&
            go_decode(layout, record, &goroutine))
            stack_bytes += goroutine.sp ? MIN(goroutine.stack_high - goroutine.sp, SMALL_STACK)
                                        : USUAL_STACK_USE;
    }
    /* Twice the record allows for the gaps between neighbours. */
    return list.count * (2 * (size_t)layout->g.size + stack_bytes / SAMPLES);
}
