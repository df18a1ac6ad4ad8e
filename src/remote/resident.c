#include "remote/resident.h"

#include "base/clock.h"
#include "target/core.h"
#include "target/proc.h"

#include <sys/ioctl.h>

/* From linux/fs.h, which may be older than the kernel. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

struct scan_region {
    uint64_t start, end, categories;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
enum { SCAN_FILE = 4, SCAN_PRESENT = 8, SCAN_SWAPPED = 16, SCAN_ZERO_PAGE = 32, SCAN_GUARD = 256 };

/* Before Linux 4.2 these two bits were part of the page size, and are both set. */
#define ENTRY_WRITE_PROTECTED (UINT64_C(1) << 57)
#define ENTRY_GUARD (UINT64_C(1) << 58)
#define ENTRY_FILE (UINT64_C(1) << 61)
#define ENTRY_SWAPPED (UINT64_C(1) << 62)
#define ENTRY_PRESENT (UINT64_C(1) << 63)

/* A call holds the target's mmap lock, so each is kept short. */
#define PAGES_PER_SCAN 16384
#define MAPPINGS_PER_SCAN 256
#define REGIONS_PER_SCAN 512
#define ENTRIES_PER_READ 4096
#define WORTH_SKIPPING (4 * MIB)

static uint64_t page_size(void)
{
    return (uint64_t)getpagesize();
}

static bool scan_window(int pagemap, struct scan_request request, int64_t deadline,
                        struct residency *residency)
{
    struct scan_region regions[REGIONS_PER_SCAN];
    request.vec = (uintptr_t)regions;
    request.vec_len = ARRAY_SIZE(regions);
    while (request.start < request.end && !(residency->cut_short = deadline_passed(deadline))) {
        int count = ioctl(pagemap, SCAN_IOCTL, &request);
        if (count < 0)
            return false;
        uint64_t bytes = 0, reached = request.start;
        for (const struct scan_region *region = regions; region < regions + count; region++) {
            bool present = region->categories & SCAN_PRESENT;
            // Some kernels go over a range twice.
            ranges_add(present ? &residency->present : &residency->swapped,
                       MAX(region->start, reached), region->end);
            reached = MAX(reached, region->end);
            bytes += region->end - region->start;
        }
        if (count < REGIONS_PER_SCAN && bytes < PAGES_PER_SCAN * page_size())
            break;
        // walk_end alone can lie before regions that were reported.
        request.start = MAX(request.walk_end, reached);
    }
    return true;
}

static bool scan_without(int pagemap, const struct ranges *windows, uint64_t unwanted,
                         int64_t deadline, struct residency *residency)
{
    VECTOR_EACH (window, &windows->list) {
        struct scan_request request = {
            .size = sizeof(request),
            .start = window->start,
            .end = window->end,
            .max_pages = PAGES_PER_SCAN,
            .category_inverted = unwanted,
            .category_mask = unwanted,
            .category_anyof_mask = SCAN_PRESENT | SCAN_SWAPPED,
            .return_mask = SCAN_PRESENT | SCAN_SWAPPED,
        };
        if (!scan_window(pagemap, request, deadline, residency))
            return false;
    }
    return true;
}

/* Neighbours stay apart. */
static void add_window(struct ranges *windows, uint64_t start, uint64_t end)
{
    if (start < end)
        vector_push(&windows->list, (struct address_range){start, end});
}

bool residency_scan(int pagemap, const struct maps *maps, int64_t deadline,
                    struct residency *residency)
{
    AUTO_OWNER(struct ranges, list) windows = {0};
    uint64_t from = 0, top = 0, in_window = 0;
    VECTOR_EACH (mapping, &maps->list) {
        if (mapping->writable)
            top = mapping->end;
        if (++in_window >= MAPPINGS_PER_SCAN && mapping->writable) {
            in_window = 0;
            add_window(&windows, from, mapping->start);
            from = mapping->start;
        }
        // Before Linux 6.12.117 and 7.3's updates, a scan of shared huge pages takes a lock that
        // is freed if the process exits.
        if (mapping->shared || (mapping->inode && !mapping->writable &&
                                mapping->end - mapping->start >= WORTH_SKIPPING)) {
            add_window(&windows, from, mapping->start);
            from = mapping->end;
        }
    }
    add_window(&windows, from, top);

    // A guard marker counts as swapped, and only the kernels that can tell it accept the flag.
    uint64_t unwanted = SCAN_FILE | SCAN_ZERO_PAGE;
    bool scanned = scan_without(pagemap, &windows, unwanted | SCAN_GUARD, deadline, residency) ||
                   scan_without(pagemap, &windows, unwanted, deadline, residency);
    if (!scanned)
        residency_free(residency);
    return scanned;
}

static bool read_entries(int pagemap, uint64_t address, uint64_t *entries, size_t count)
{
    off_t offset = (off_t)(address / page_size() * sizeof(*entries));
    size_t size = count * sizeof(*entries);
    return pread(pagemap, entries, size, offset) == (ssize_t)size;
}

static bool read_window(int pagemap, struct address_range window, uint64_t unwanted,
                        int64_t deadline, struct residency *residency)
{
    uint64_t entries[ENTRIES_PER_READ], step = page_size(), page = window.start;
    while (page < window.end && !(residency->cut_short = deadline_passed(deadline))) {
        size_t count = MIN((window.end - page) / step, ARRAY_SIZE(entries));
        if (count == 0 || !read_entries(pagemap, page, entries, count))
            return false;
        for (size_t i = 0; i < count; i++, page += step) {
            if (entries[i] & unwanted ||
                (entries[i] & (ENTRY_GUARD | ENTRY_WRITE_PROTECTED)) == ENTRY_GUARD)
                continue;
            if (entries[i] & ENTRY_PRESENT)
                ranges_add(&residency->present, page, page + step);
            else if (entries[i] & ENTRY_SWAPPED)
                ranges_add(&residency->swapped, page, page + step);
        }
    }
    return true;
}

bool residency_read(int pagemap, const struct maps *maps, int64_t deadline,
                    struct residency *residency)
{
    // Reading across the guard pages between stacks saves a system call for each.
    AUTO_OWNER(struct ranges, list) windows = {0};
    VECTOR_EACH (mapping, &maps->list) {
        bool is_guard =
            !mapping->readable && !mapping->executable && mapping->end - mapping->start <= 64 * KIB;
        if (!mapping->shared && (mapping->writable || is_guard))
            ranges_add(&windows, mapping->start, mapping->end);
    }
    VECTOR_EACH (window, &windows.list)
        if (!read_window(pagemap, *window, ENTRY_FILE, deadline, residency))
            return false;
    return true;
}

/* Such memory has no file on a disk, though the kernel gives it a name. */
static bool is_shared_memory(const struct mapping *mapping)
{
    return mapping->shared && mapping->writable &&
           string_matches(mapping->path,
                          LIST("/dev/zero", "\\[anon_shmem:*", "/memfd:*", "/SYSV*", "/dev/shm/*"));
}

void residency_add_shared(struct target *target, const struct maps *maps, int64_t deadline,
                          struct residency *residency)
{
    struct residency shared = {0};
    VECTOR_EACH (mapping, &maps->list)
        if (!target->core && is_shared_memory(mapping))
            read_window(target_pagemap(target),
                        (struct address_range){mapping->start, mapping->end}, 0, deadline, &shared);
    ranges_unite(&residency->present, &shared.present);
    residency->cut_short |= shared.cut_short;
    residency_free(&shared);
}

static void list_saved(const struct core *core, struct ranges *saved)
{
    AUTO_OWNER(struct ranges, list) writable = {0};
    VECTOR_EACH (mapping, &core->maps.list)
        if (mapping->writable)
            ranges_add(&writable, mapping->start, mapping->end);
    VECTOR_EACH (span, &core->saved.spans) {
        uint64_t offset = (uint64_t)(span->bytes - core->file.bytes), done = 0;
        size_t next = vector_upper_bound(&core->holes, .end, offset);
        for (; done < span->size; next++) {
            struct address_range hole = next < core->holes.count
                                            ? core->holes.items[next]
                                            : (struct address_range){UINT64_MAX, UINT64_MAX};
            uint64_t end = MIN(MAX(hole.start, offset) - offset, span->size);
            // A page that a hole only cuts into is kept.
            ranges_add(
                saved,
                MAX(align_down(span->start + done, SMALL_PAGE), align_up(span->start, SMALL_PAGE)),
                MIN(align_up(span->start + end, SMALL_PAGE),
                    align_down(span->start + span->size, SMALL_PAGE)));
            done = hole.end - offset;
        }
    }
    ranges_intersect(saved, &writable);
}

bool residency_list(struct target *target, const struct maps *maps, bool with_swapped,
                    int64_t deadline, struct residency *residency)
{
    if (target->core) {
        list_saved(target->core, &residency->present);
        return true;
    }
    int pagemap = target_pagemap(target);
    if (pagemap < 0)
        return false;
    if (!residency_scan(pagemap, maps, deadline, residency)) {
        struct maps now = {0};
        AUTO_ERROR struct error *error = target_read_maps(target, &now);
        bool listed = !error && residency_read(pagemap, &now, deadline, residency);
        maps_free(&now);
        if (!listed)
            return false;
    }
    // A page that the kernel is moving counts as swapped too, and costs no disk read.
    struct proc_status status;
    bool has_no_swap = residency->swapped.list.count &&
                       proc_read_status(target->task_dir, target->live_tid, &status) &&
                       !status.swapped_bytes;
    if (with_swapped || has_no_swap) {
        ranges_unite(&residency->present, &residency->swapped);
        ranges_free(&residency->swapped);
    }
    return true;
}

void residency_free(struct residency *residency)
{
    ranges_free(&residency->present);
    ranges_free(&residency->swapped);
}
