#include "runtimes/native/sweep.h"

#include "base/clock.h"
#include "runtimes/native/resident.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>

/* It stays in the second-level cache between the copy and the scan. */
#define BUFFER_SIZE (256 * KIB)
#define SHORT_RANGE (32 * KIB)
#define PROGRESS_INTERVAL (250 * MILLISECOND)

struct sweeping {
    const struct sweep *sweep;
    uint8_t *buffer;
    uint64_t done;
    uint64_t total;
    int64_t next_progress;
};

/*
 * process_vm_readv is the faster way, but it pins pages, and the kernel gives the target its own
 * copy of a pinned page that it shares with a forked process. Reading `mem` does not.
 */
static size_t read_pages(const struct sweeping *sweeping, uint64_t start, size_t size)
{
    struct target *target = sweeping->sweep->context->target;
    if (target->core)
        return target->memory.read(&target->memory, start, sweeping->buffer, size);
    ssize_t got = -1;
    if (size > SHORT_RANGE && pages_are_exclusive(sweeping->sweep->pagemap, start, size)) {
        struct iovec ours = {sweeping->buffer, size}, theirs = {(void *)(uintptr_t)start, size};
        got = process_vm_readv(target->live_tid, &ours, 1, &theirs, 1, 0);
    }
    if (got <= 0)
        got = pread(target->mem_fd, sweeping->buffer, size, (off_t)start);
    return got > 0 ? (size_t)got : 0;
}

static bool may_go_on(struct sweeping *sweeping)
{
    int64_t now = clock_now();
    if (now >= sweeping->next_progress) {
        char line[128];
        snprintf(line, sizeof(line), "%s: %" PRIu64 " of %" PRIu64 " MiB", sweeping->sweep->doing,
                 sweeping->done / MIB, sweeping->total / MIB);
        sweeping->sweep->context->progress(line);
        sweeping->next_progress = now + PROGRESS_INTERVAL;
    }
    return now < sweeping->sweep->deadline;
}

static void sweep_range(struct sweeping *sweeping, struct address_range range)
{
    while (range.start < range.end && may_go_on(sweeping)) {
        size_t got = read_pages(sweeping, range.start, MIN(range.end - range.start, BUFFER_SIZE));
        got = align_down(got, SMALL_PAGE);
        if (got)
            sweeping->sweep->visit(sweeping->sweep->argument,
                                   (struct span){range.start, got, sweeping->buffer});
        range.start += MAX(got, SMALL_PAGE);
        sweeping->done += MAX(got, SMALL_PAGE);
    }
}

uint64_t sweep_run(const struct sweep *sweep, const struct ranges *ranges)
{
    AUTO_FREE uint8_t *storage = xmalloc(BUFFER_SIZE + SMALL_PAGE);
    uint8_t *buffer = storage + (-(uintptr_t)storage & (SMALL_PAGE - 1));
    int64_t first_progress = clock_now() + PROGRESS_INTERVAL;
    struct sweeping sweeping = {sweep, buffer, 0, ranges_size(ranges), first_progress};
    for (int is_long = 0; is_long <= 1; is_long++)
        VECTOR_EACH (range, &ranges->list)
            if ((range->end - range->start > BUFFER_SIZE) == is_long)
                sweep_range(&sweeping, *range);
    if (sweeping.next_progress != first_progress)
        sweep->context->progress(NULL);
    return sweeping.done;
}
