#include "remote/sweep.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

/* It stays in the second-level cache between the copy and the scan. */
#define BUFFER_SIZE (256 * KIB)
#define MOST_PIECES (BUFFER_SIZE / SMALL_PAGE)
#define PROGRESS_INTERVAL (250 * MILLISECOND)

struct sweeping {
    const struct sweep *sweep;
    uint8_t *buffer;
    uint64_t done;
    uint64_t total;
    int64_t next_progress;

    /* What is to be read with one call. */
    struct iovec pieces[MOST_PIECES];
    size_t piece_count;
    size_t batch_size;
};

static uint64_t start_of(const struct iovec *piece)
{
    return (uintptr_t)piece->iov_base;
}

static void visit(const struct sweeping *sweeping, struct span pages)
{
    if (pages.size)
        sweeping->sweep->visit(sweeping->sweep->argument, pages);
}

static void visit_what_is_readable(const struct sweeping *sweeping, uint64_t start, uint64_t end)
{
    struct target *target = sweeping->sweep->target;
    while (start < end) {
        size_t got = target->memory.read(&target->memory, start, sweeping->buffer, end - start);
        got = align_down(got, SMALL_PAGE);
        visit(sweeping, (struct span){start, got, sweeping->buffer});
        start += MAX(got, SMALL_PAGE);
    }
}

static bool may_go_on(struct sweeping *sweeping)
{
    int64_t now = clock_now();
    if (now >= sweeping->next_progress) {
        char line[128];
        snprintf(line, sizeof(line), "%s: %" PRIu64 " of %" PRIu64 " MiB", sweeping->sweep->doing,
                 sweeping->done / MIB, sweeping->total / MIB);
        sweeping->sweep->progress(line);
        sweeping->next_progress = now + PROGRESS_INTERVAL;
    }
    return now < sweeping->sweep->deadline;
}

/* False if the time is up. */
static bool finish_batch(struct sweeping *sweeping)
{
    if (sweeping->piece_count == 0)
        return true;
    if (!may_go_on(sweeping))
        return false;
    size_t got = target_read_vector(sweeping->sweep->target, sweeping->buffer, sweeping->pieces,
                                    sweeping->piece_count);
    size_t offset = 0;
    got = align_down(got, SMALL_PAGE);
    for (size_t i = 0; i < sweeping->piece_count; i++) {
        uint64_t start = start_of(&sweeping->pieces[i]), size = sweeping->pieces[i].iov_len;
        size_t part = MIN(size, got - offset);
        visit(sweeping, (struct span){start, part, sweeping->buffer + offset});
        offset += part;
        visit_what_is_readable(sweeping, start + part, start + size);
    }
    sweeping->done += sweeping->batch_size;
    sweeping->piece_count = sweeping->batch_size = 0;
    return true;
}

static bool sweep_range(struct sweeping *sweeping, struct address_range range)
{
    for (size_t size; range.start < range.end; range.start += size) {
        size = MIN(range.end - range.start, BUFFER_SIZE);
        if (sweeping->batch_size + size > BUFFER_SIZE && !finish_batch(sweeping))
            return false;
        sweeping->pieces[sweeping->piece_count++] =
            (struct iovec){(void *)(uintptr_t)range.start, size};
        sweeping->batch_size += size;
    }
    return true;
}

static bool sweep_ranges(struct sweeping *sweeping, const struct ranges *ranges, bool long_ones)
{
    VECTOR_EACH (range, &ranges->list)
        if ((range->end - range->start > BUFFER_SIZE) == long_ones &&
            !sweep_range(sweeping, *range))
            return false;
    return finish_batch(sweeping);
}

uint64_t sweep_run(const struct sweep *sweep, const struct ranges *ranges)
{
    AUTO_FREE(uint8_t) storage = xmalloc(BUFFER_SIZE + SMALL_PAGE);
    uint8_t *buffer = storage + (-(uintptr_t)storage & (SMALL_PAGE - 1));
    int64_t first_progress = clock_now() + PROGRESS_INTERVAL;
    struct sweeping sweeping = {sweep, buffer, 0, ranges_size(ranges), first_progress};
    if (sweep_ranges(&sweeping, ranges, false))
        sweep_ranges(&sweeping, ranges, true);
    if (sweeping.next_progress != first_progress)
        sweep->progress(NULL);
    return sweeping.done;
}
