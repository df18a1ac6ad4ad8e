#include "remote/memory_copier.h"

#include "base/clock.h"

#define MOST_HELD GIB

static size_t read_through(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct memory *source = CONTAINER_OF(self, struct memory_copier, copier.memory)->source;
    return source->read(source, address, buffer, size);
}

static struct span get_span(struct memory_copier *reader, uint64_t start, size_t size)
{
    if (reader->bytes) {
        const struct span *held = copied_bytes_find(reader->bytes, start);
        if (!held)
            return (struct span){start};
        if (size <= held->size - (start - held->start))
            return (struct span){start, size, held->bytes + (start - held->start)};
    }
    if (size == 0 || size > MOST_HELD - reader->held)
        return (struct span){start};
    reader->held += size;
    uint8_t *bytes = arena_alloc(&reader->arena, size);
    return (struct span){start, reader->source->read(reader->source, start, bytes, size), bytes};
}

static void copy_ranges(struct copier *self, const struct address_range *ranges, size_t count,
                        struct span *copied)
{
    struct memory_copier *reader = CONTAINER_OF(self, struct memory_copier, copier);
    for (size_t i = 0; copied && i < count; i++)
        copied[i] = get_span(reader, ranges[i].start, ranges[i].end - ranges[i].start);
}

void memory_copier_init(struct memory_copier *reader, struct memory *source,
                        const struct snapshot *snapshot, int64_t deadline)
{
    *reader = (struct memory_copier){
        .copier = {.memory = {read_through},
                   .copy = copy_ranges,
                   .maps = &snapshot->maps,
                   .threads = snapshot->threads.items,
                   .thread_count = snapshot->threads.count,
                   .deadline = deadline,
                   .arch = snapshot->arch},
        .source = source,
    };
}

void memory_copier_init_snapshot(struct memory_copier *reader, struct snapshot *snapshot)
{
    memory_copier_init(reader, &snapshot->bytes.memory, snapshot, NO_DEADLINE);
    reader->bytes = &snapshot->bytes;
}

void memory_copier_free(struct memory_copier *reader)
{
    arena_free(&reader->arena);
    reader->held = 0;
}
