/* Takes a core through the readers that only a live process would reach. */
#include "fuzz.h"

#include "base/clock.h"
#include "runtimes/perf_map/map_file.h"
#include "runtimes/runtimes.h"

REPLACE(map_file_read, name_all_code);

/* A core has no perf map, but a JVM's methods are read only to check one. */
bool name_all_code(const struct target *target, struct text *contents, struct warnings *warnings)
{
    (void)target;
    (void)warnings;
    text_add(contents, "1000 7fffffff0000 int Hung.third()\n");
    return true;
}

/* A core needs no stop. This stands in for one, with each copy in a block that ASan watches. */
struct stop {
    struct copier copier;
    struct memory *source;
    size_t room;
    VECTOR(void *) blocks;
};

static size_t read_in_stop(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct memory *source = CONTAINER_OF(self, struct stop, copier.memory)->source;
    return source->read(source, address, buffer, size);
}

static void copy_in_stop(struct copier *self, const struct address_range *ranges, size_t count,
                         struct span *copied)
{
    struct stop *stop = CONTAINER_OF(self, struct stop, copier);
    for (size_t i = 0; copied && i < count; i++) {
        size_t size = ranges[i].end - ranges[i].start;
        copied[i] = (struct span){ranges[i].start};
        self->exhausted |= size > stop->room;
        if (!size || self->exhausted)
            continue;
        uint8_t *block = xmalloc(size);
        vector_push(&stop->blocks, block);
        stop->room -= size;
        copied[i].size = stop->source->read(stop->source, ranges[i].start, block, size);
        copied[i].bytes = block;
    }
}

REPLACE(runtimes_prepare, prepare_and_copy);

struct runtime_needs prepare_and_copy(struct runtimes *runtimes, const struct snapshot *snapshot)
{
    struct runtime_needs needs = real_runtimes_prepare(runtimes, snapshot);
    struct stop stop = {
        .copier = {{read_in_stop},
                   copy_in_stop,
                   &snapshot->maps,
                   snapshot->threads.items,
                   snapshot->threads.count,
                   NO_DEADLINE,
                   .arch = snapshot->arch},
        .source = &runtimes->process->target->memory,
        .room = 64 * MIB,
    };
    runtimes_copy(runtimes, &stop.copier, COPY_ALL);
    VECTOR_EACH (block, &stop.blocks)
        free(*block);
    vector_free(&stop.blocks);
    return needs;
}
