#include "target/live_memory.h"
#include "base/syscall_filter.h"
#include "target/user_mounts.h"

#include <fcntl.h>

#define ENTRY_PRESENT (UINT64_C(1) << 63)
#define ENTRY_EXCLUSIVE (UINT64_C(1) << 56)

/* Below both, asking about the pages costs more than the faster way saves. */
#define FEWEST_RANGES 8
#define FEWEST_BYTES (64 * KIB)
/* The same for ranges that lie further apart than this. */
#define WIDEST_GAP (128 * KIB)
#define MOST_PAGES 4096

static bool is_device(const struct mapping *mapping)
{
    const char *path = mapping->path;
    if (starts_with(path, "/dev/"))
        return !starts_with(path, "/dev/shm/") && !starts_with(path, "/dev/hugepages") &&
               !same_string(path, "/dev/zero");
    return starts_with(path, "/sys/") || starts_with(path, "/proc/") ||
           starts_with(path, "anon_inode:");
}

/* Reading a page that is not in memory would wait for the file's server. */
static void avoid_absent_pages(struct target *target, const struct mapping *mapping)
{
    uint64_t page = (uint64_t)getpagesize(), entry;
    for (uint64_t at = mapping->start; at < mapping->end; at += page) {
        if (pread(target_pagemap(target), &entry, sizeof(entry),
                  (off_t)(at / page * sizeof(entry))) > 0 &&
            entry & ENTRY_PRESENT)
            continue;
        if (target->devices.count && vector_last(&target->devices)->end == at)
            vector_last(&target->devices)->end += page;
        else
            vector_push(&target->devices, (struct address_range){at, at + page});
    }
}

void live_memory_avoid_devices(struct target *target, const struct maps *maps)
{
    target->devices.count = 0;
    VECTOR_EACH (mapping, &maps->list) {
        if (mapping->shared && is_device(mapping))
            vector_push(&target->devices, (struct address_range){mapping->start, mapping->end});
        else if (user_mount_state(target, mapping) == MOUNT_DEAD)
            avoid_absent_pages(target, mapping);
    }
}

static size_t size_before_device(const struct target *target, uint64_t address, size_t size)
{
    size_t above = vector_upper_bound(&target->devices, .start, address);
    if (above && target->devices.items[above - 1].end > address)
        return 0;
    if (above < target->devices.count)
        return MIN(size, target->devices.items[above].start - address);
    return size;
}

/* The descriptor is bound to the address space, so after an exit or an exec it reads nothing. */
static size_t read_through_file(struct target *target, uint64_t address, void *buffer, size_t size)
{
    size = size_before_device(target, address, size);
    ssize_t got = size ? pread(target->mem_fd, buffer, size, (off_t)address) : 0;
    return (size_t)MAX(got, 0);
}

size_t live_memory_read(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    return read_through_file(CONTAINER_OF(self, struct target, memory), address, buffer, size);
}

/* Ranges that follow each other in the request, and lie close together. */
struct cluster {
    size_t count;
    size_t bytes;
    uint64_t low;
    uint64_t high;
};

static struct cluster leading_cluster(const struct iovec *ranges, size_t count, uint64_t page)
{
    uint64_t first = (uintptr_t)ranges->iov_base;
    struct cluster cluster = {.low = first, .high = first};
    for (; cluster.count < count; cluster.count++) {
        const struct iovec *range = &ranges[cluster.count];
        uint64_t start = (uintptr_t)range->iov_base, end = start + range->iov_len;
        uint64_t low = MIN(cluster.low, start), high = MAX(cluster.high, end);
        if (end < start || high - low > (MOST_PAGES - 2) * page ||
            high - low > cluster.bytes + range->iov_len + (cluster.count + 1) * WIDEST_GAP)
            break;
        cluster = (struct cluster){cluster.count, cluster.bytes + range->iov_len, low, high};
    }
    return cluster;
}

bool target_is_same_program(const struct target *target)
{
    // Address 0 gives a byte or EIO while the address space lasts, and nothing afterwards.
    char byte;
    return target->core || pread(target->mem_fd, &byte, 1, 0) != 0;
}

int target_pagemap(struct target *target)
{
    if (target->pagemap_fd < 0)
        target->pagemap_fd = openat(target->memory_dir, "pagemap", O_RDONLY | O_CLOEXEC);
    return target->pagemap_fd;
}

static bool has_pages_to_itself(struct target *target, const struct iovec *ranges,
                                struct cluster cluster, uint64_t page)
{
    uint64_t entries[MOST_PAGES], first = cluster.low / page;
    size_t size = (howmany(cluster.high, page) - first) * sizeof(*entries);
    if (pread(target_pagemap(target), entries, size, (off_t)(first * sizeof(*entries))) !=
        (ssize_t)size)
        return false;
    for (const struct iovec *range = ranges; range < ranges + cluster.count; range++) {
        uint64_t start = (uintptr_t)range->iov_base, end = start + range->iov_len;
        for (uint64_t at = start / page; at < howmany(end, page); at++)
            if (~entries[at - first] & (ENTRY_PRESENT | ENTRY_EXCLUSIVE))
                return false;
    }
    return true;
}

/* False leaves them to the slower way. */
static bool read_at_once(struct target *target, void *buffer, const struct iovec *ranges,
                         struct cluster cluster, uint64_t page)
{
    struct iovec local = {buffer, cluster.bytes};
    // The read goes by ID, which may be another program's by then.
    return (cluster.count >= FEWEST_RANGES || cluster.bytes >= FEWEST_BYTES) &&
           !syscall_is_fatal(SYS_process_vm_readv) &&
           has_pages_to_itself(target, ranges, cluster, page) &&
           process_vm_readv(target->live_tid, &local, 1, ranges, cluster.count, 0) ==
               (ssize_t)cluster.bytes &&
           target_is_same_program(target);
}

size_t target_read_vector(struct target *target, void *buffer, const struct iovec *ranges,
                          size_t count)
{
    uint64_t page = (uint64_t)getpagesize();
    uint8_t *into = buffer;
    for (const struct iovec *end = ranges + count; ranges < end;) {
        struct cluster cluster = leading_cluster(ranges, (size_t)(end - ranges), page);
        if (!target->core && read_at_once(target, into, ranges, cluster, page)) {
            into += cluster.bytes;
            ranges += cluster.count;
            continue;
        }
        for (const struct iovec *last = ranges + MAX(cluster.count, 1); ranges < last; ranges++) {
            size_t got = target->memory.read(&target->memory, (uintptr_t)ranges->iov_base, into,
                                             ranges->iov_len);
            into += got;
            if (got < ranges->iov_len)
                return (size_t)(into - (uint8_t *)buffer);
        }
    }
    return (size_t)(into - (uint8_t *)buffer);
}
