#include "capture/recorder.h"

#include "base/clock.h"

/* So that the deadline is looked at every few milliseconds. */
#define BATCH_BYTES (8 * MIB)
#define BATCH_RANGES 1024

struct job {
    const struct address_range *ranges;
    size_t count;
    struct span *copied;
    size_t index;        /* the range in progress */
    struct span current; /* what has been got of it */
};

static uint64_t range_size(const struct address_range *range)
{
    return range->end > range->start ? range->end - range->start : 0;
}

static void finish_range(struct recorder *recorder, struct job *job)
{
    struct workspace *workspace = recorder->workspace;
    job->current.start = job->ranges[job->index].start;
    job->current.bytes = workspace->bytes + workspace->used - job->current.size;
    if (job->current.size && !workspace_log(workspace, job->current, recorder->round))
        recorder->copier.exhausted = true;
    if (job->copied)
        job->copied[job->index] = job->current;
    job->index++;
    job->current.size = 0;
}

static size_t plan_batch(const struct job *job, size_t room, struct iovec *batch)
{
    size_t count = 0, skip = job->current.size;
    for (size_t total = 0; count < BATCH_RANGES && job->index + count < job->count && total < room;
         count++, skip = 0) {
        const struct address_range *range = &job->ranges[job->index + count];
        size_t size = MIN(range_size(range) - skip, room - total);
        batch[count] = (struct iovec){(void *)(uintptr_t)(range->start + skip), size};
        total += size;
    }
    return count;
}

static void copy_batch(struct recorder *recorder, struct job *job, size_t room)
{
    struct workspace *workspace = recorder->workspace;
    struct iovec batch[BATCH_RANGES];
    batch[0] = (struct iovec){0}; // gcc cannot see that there is always one
    size_t count = plan_batch(job, room, batch);

    // The read ends at the first fault, wherever that is, and skips the ranges after it.
    size_t left =
        target_read_vector(recorder->target, workspace->bytes + workspace->used, batch, count);
    for (size_t i = 0; i < count; i++) {
        size_t part = MIN(left, batch[i].iov_len);
        left -= part;
        workspace->used += part;
        job->current.size += part;
        bool faulted = part < batch[i].iov_len;
        if (faulted || job->current.size == range_size(&job->ranges[job->index]))
            finish_range(recorder, job);
        if (faulted)
            return;
    }
}

static void copy_ranges(struct copier *self, const struct address_range *ranges, size_t count,
                        struct span *copied)
{
    struct recorder *recorder = CONTAINER_OF(self, struct recorder, copier);
    struct workspace *workspace = recorder->workspace;
    struct job job = {.ranges = ranges, .count = count, .copied = copied};
    workspace->used = align_up(workspace->used, sizeof(uint64_t));
    while (job.index < count) {
        size_t room = MIN(workspace->capacity - workspace->used, BATCH_BYTES);
        workspace->is_full |= !room;
        self->exhausted |= !room || deadline_passed(self->deadline);
        if (self->exhausted)
            finish_range(recorder, &job);
        else
            copy_batch(recorder, &job, room);
    }
}

struct span recorder_copy(struct recorder *recorder, uint64_t start, uint64_t end)
{
    struct span copied = {0};
    copy_ranges(&recorder->copier, &(struct address_range){start, end}, 1, &copied);
    return copied;
}

struct span recorder_keep(struct recorder *recorder, struct span bytes)
{
    bytes.bytes = workspace_keep(recorder->workspace, bytes.bytes, bytes.size);
    return bytes.bytes && workspace_log(recorder->workspace, bytes, recorder->round)
               ? bytes
               : (struct span){0};
}

static size_t read_and_record(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct recorder *recorder = CONTAINER_OF(self, struct recorder, copier.memory);
    struct span copied = recorder_copy(recorder, address, address + size);
    if (copied.size)
        memcpy(buffer, copied.bytes, copied.size);
    return copied.size;
}

void recorder_init(struct recorder *recorder, struct target *target, struct workspace *workspace)
{
    *recorder = (struct recorder){
        .copier = {.memory.read = read_and_record,
                   .copy = copy_ranges,
                   .deadline = NO_DEADLINE,
                   .arch = target->arch},
        .target = target,
        .workspace = workspace,
    };
}
