#include "runtimes/julia/reader.h"

#include "base/clock.h"

#define COPY_BUDGET GIB

static size_t read_through(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct julia_reader *reader = CONTAINER_OF(self, struct julia_reader, copier.memory);
    return reader->memory->read(reader->memory, address, buffer, size);
}

static struct span get_span(struct julia_reader *reader, uint64_t start, size_t size)
{
    if (reader->bytes) {
        const struct span *held = copied_bytes_find(reader->bytes, start);
        if (!held)
            return (struct span){start};
        if (size <= held->size - (start - held->start))
            return (struct span){start, size, held->bytes + (start - held->start)};
    }
    if (size == 0 || size > reader->budget)
        return (struct span){start};
    reader->budget -= size;
    uint8_t *bytes = arena_alloc(&reader->arena, size);
    return (struct span){start, reader->memory->read(reader->memory, start, bytes, size), bytes};
}

static void copy_ranges(struct copier *self, const struct address_range *ranges, size_t count,
                        struct span *copied)
{
    struct julia_reader *reader = CONTAINER_OF(self, struct julia_reader, copier);
    for (size_t i = 0; copied && i < count; i++)
        copied[i] = get_span(reader, ranges[i].start, ranges[i].end - ranges[i].start);
}

void julia_reader_init_live(struct julia_reader *reader, struct runtime_context *context)
{
    *reader = (struct julia_reader){
        .copier = {.memory = {read_through},
                   .copy = copy_ranges,
                   .maps = &context->snapshot->maps,
                   .threads = context->snapshot->threads.items,
                   .thread_count = context->snapshot->threads.count,
                   .deadline = context->deadline},
        .memory = &context->target->memory,
        .budget = COPY_BUDGET,
    };
}

void julia_reader_init_snapshot(struct julia_reader *reader, struct runtime_context *context)
{
    julia_reader_init_live(reader, context);
    reader->bytes = &context->snapshot->bytes;
    reader->memory = &reader->bytes->memory;
    reader->copier.deadline = NO_DEADLINE;
}

void julia_reader_free(struct julia_reader *reader)
{
    arena_free(&reader->arena);
}

void julia_batch_add(struct julia_batch *batch, uint64_t start, size_t size)
{
    // A range that would wrap around becomes one at address 0, which cannot be read either.
    if (start + size < start)
        start = 0;
    vector_push(&batch->ranges, (struct address_range){start, start + size});
}

bool julia_batch_run(struct julia_batch *batch, struct copier *copier)
{
    size_t count = batch->ranges.count;
    batch->spans = xcalloc(count + 1, sizeof(*batch->spans));
    if (count)
        copier->copy(copier, batch->ranges.items, count, batch->spans);
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        struct address_range range = batch->ranges.items[i];
        if (batch->spans[i].size != range.end - range.start) {
            batch->spans[i] = (struct span){range.start};
            whole = false;
        }
    }
    return whole;
}

void julia_batch_free(struct julia_batch *batch)
{
    vector_free(&batch->ranges);
    free(batch->spans);
}

struct span julia_copy(struct copier *copier, uint64_t start, size_t size)
{
    struct address_range range = {start, start + size};
    struct span span = {start};
    if (range.start < range.end)
        copier->copy(copier, &range, 1, &span);
    return span.size == size ? span : (struct span){start};
}
