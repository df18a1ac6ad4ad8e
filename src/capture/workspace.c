#include "capture/workspace.h"

#include "base/headroom.h"

#include <errno.h>
#include <sys/mman.h>

#define MOST_BYTES (4 * GIB)
#define FEWEST_BYTES (256 * KIB)
#define BYTES_PER_LOG_ENTRY 256

static size_t log_capacity(size_t capacity)
{
    return capacity / BYTES_PER_LOG_ENTRY;
}

struct error *workspace_new(size_t thread_capacity, struct workspace **result)
{
    size_t page = (size_t)getpagesize();
    size_t log_at = align_up(sizeof(**result) + thread_capacity * sizeof(struct thread), page);

    // Address-space limits and strict overcommit refuse the largest size.
    size_t share = headroom_now() / 3, largest = MAX(MIN(MOST_BYTES, share), FEWEST_BYTES);
    for (size_t capacity = largest; capacity >= FEWEST_BYTES; capacity /= 4) {
        size_t bytes_at =
            align_up(log_at + log_capacity(capacity) * sizeof(struct logged_span), page);
        uint8_t *base = mmap(NULL, bytes_at + capacity, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (base == MAP_FAILED)
            continue;
        // The target's stacks may hold secrets, and a core dump would touch every page.
        madvise(base, bytes_at + capacity, MADV_DONTDUMP);
        struct workspace *workspace = *result = (struct workspace *)base;
        workspace->size = bytes_at + capacity;
        workspace->threads = (struct thread *)(workspace + 1);
        workspace->thread_capacity = thread_capacity;
        workspace->log = (struct logged_span *)(base + log_at);
        workspace->bytes = base + bytes_at;
        workspace->capacity = align_down(capacity, page);
        return NULL;
    }
    return error_os(errno, "allocate room for the stacks");
}

void workspace_free(struct workspace *workspace)
{
    munmap(workspace, workspace->size);
}

void workspace_make_ready(struct workspace *workspace, size_t bytes)
{
    size_t page = (size_t)getpagesize();
    size_t from = align_up(MAX(workspace->ready, workspace->used), page);
    size_t to = align_up(workspace->used + MIN(bytes, workspace->capacity - workspace->used), page);
    if (to <= from)
        return;
#ifdef MADV_POPULATE_WRITE
    if (madvise(workspace->bytes + from, to - from, MADV_POPULATE_WRITE) == 0)
        from = to;
#endif
    for (; from < to; from += page)
        workspace->bytes[from] = 0;
    workspace->ready = to;
}

bool workspace_log(struct workspace *workspace, struct span span, unsigned round)
{
    if (workspace->log_count == log_capacity(workspace->capacity)) {
        workspace->is_full = true;
        return false;
    }
    workspace->log[workspace->log_count++] = (struct logged_span){span, round};
    return true;
}

const uint8_t *workspace_keep(struct workspace *workspace, const void *bytes, size_t size)
{
    size_t at = align_up(workspace->used, sizeof(uint64_t));
    if (size > workspace->capacity - at) {
        workspace->is_full = true;
        return NULL;
    }
    workspace->used = at + size;
    return memcpy(workspace->bytes + at, bytes, size);
}
