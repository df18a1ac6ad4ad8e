#include "remote/batch.h"

/* Records that were made one after another are neighbours, and a range costs more than this gap. */
#define JOINED_GAP 1024

void batch_add(struct batch *batch, uint64_t start, size_t size)
{
    // A range that would wrap around becomes one at address 0, which cannot be read either.
    if (start + size < start)
        start = 0;
    vector_push(&batch->ranges, (struct address_range){start, start + size});
}

static bool follows(const struct address_range *range)
{
    return range->start >= range[-1].end && range->start - range[-1].end < JOINED_GAP;
}

bool batch_run(struct batch *batch, struct copier *copier)
{
    size_t count = batch->ranges.count, joined_count = 0;
    const struct address_range *ranges = batch->ranges.items;
    AUTO_FREE(struct address_range) joined = xcalloc(count, sizeof(*joined));
    for (size_t i = 0; i < count; i++) {
        if (i && follows(&ranges[i]))
            joined[joined_count - 1].end = ranges[i].end;
        else
            joined[joined_count++] = ranges[i];
    }
    AUTO_FREE(struct span) copied = xcalloc(joined_count, sizeof(*copied));
    if (joined_count)
        copier->copy(copier, joined, joined_count, copied);

    bool is_whole = true;
    batch->spans = xcalloc(count, sizeof(*batch->spans));
    for (size_t i = 0, at = 0; i < count; i++) {
        at += i && !follows(&ranges[i]);
        uint64_t offset = ranges[i].start - joined[at].start;
        size_t size = ranges[i].end - ranges[i].start;
        batch->spans[i] = (struct span){ranges[i].start};
        if (size && offset + size <= copied[at].size)
            batch->spans[i] = (struct span){ranges[i].start, size, copied[at].bytes + offset};
        is_whole &= batch->spans[i].size == size;
    }
    return is_whole;
}

void batch_free(struct batch *batch)
{
    vector_free(&batch->ranges);
    free(batch->spans);
    batch->spans = NULL;
}

struct span copy_whole(struct copier *copier, uint64_t start, size_t size)
{
    struct address_range range = {start, start + size};
    struct span span = {start};
    if (range.start < range.end)
        copier->copy(copier, &range, 1, &span);
    return span.size == size ? span : (struct span){start};
}
