#include "capture/live_maps.h"

#include "capture/code_list.h"
#include "target/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* How far below its stack an overflowed thread's sp may be. */
#define OVERFLOW_REACH MIB

/* struct procmap_query of <linux/fs.h>, which older headers lack. */
struct map_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name_address, build_id_address;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { QUERY_READABLE = 0x1, QUERY_EXECUTABLE = 0x4, QUERY_OR_NEXT = 0x10, QUERY_FILE = 0x20 };

static bool query(const struct live_maps *maps, uint64_t address, uint64_t flags,
                  struct mapping *found)
{
    struct map_query request = {
        .size = sizeof(request), .query_flags = flags | QUERY_OR_NEXT, .address = address};
    if (ioctl(maps->query_fd, MAP_QUERY, &request) < 0)
        return false;
    *found = (struct mapping){
        .start = request.start,
        .end = request.end,
        .offset = request.offset,
        .inode = request.inode,
        .device = makedev(request.device_major, request.device_minor),
        .path = "",
    };
    return true;
}

/*
 * Whether the kernel's totals are still those of the maps. The total of code is needed too, since
 * the loader first reserves a library's whole range and only then maps its code into that.
 */
static bool same_totals(const struct live_maps *maps)
{
    uint64_t mapped = 0, code = 0, data = 0;
    VECTOR_EACH (mapping, &maps->current->list) {
        uint64_t size = (int64_t)mapping->start >= 0 ? mapping->end - mapping->start : 0;
        mapped += size;
        code += mapping->executable && !mapping->writable ? size : 0;
        data += mapping->writable && !mapping->shared ? size : 0;
    }
    // A JIT compiler's code may be writable too. Old kernels count data in another way.
    struct proc_status status;
    return proc_read_status(maps->target->task_dir, maps->target->live_tid, &status) &&
           status.mapped_bytes == mapped && status.code_bytes == code &&
           (maps->query_fd < 0 || status.data_bytes == data);
}

static bool is_checked_code(const struct mapping *mapping, bool files_only)
{
    // [vsyscall] is in the text of the maps, but is no mapping.
    return mapping->executable && (mapping->inode || !files_only) && (int64_t)mapping->start >= 0;
}

static void reread(struct live_maps *maps)
{
    struct workspace *workspace = maps->workspace;
    AUTO_TEXT struct text text = {0};
    AUTO_ERROR struct error *error = target_read_maps_text(maps->target, &text);
    const uint8_t *copy = error ? NULL : workspace_keep(workspace, text.bytes, text.length);
    if (!copy)
        return;
    workspace->maps_text = (struct span){.size = text.length, .bytes = copy};
    AUTO_VECTOR struct code_list before = code_list_of(maps->current);
    maps_parse(&maps->reread, text.bytes, text.length);
    maps->current = &maps->reread;
    maps->code_epoch += !code_list_is_in(&before, NULL, maps->current);
}

void live_maps_init(struct live_maps *maps, struct target *target, struct workspace *workspace,
                    const struct maps *surveyed)
{
    *maps = (struct live_maps){.current = surveyed, .target = target, .workspace = workspace};
    maps->query_fd = openat(target->memory_dir, "maps", O_RDONLY | O_CLOEXEC);
    struct mapping first;
    if (!query(maps, 0, 0, &first)) {
        cleanup_close(&maps->query_fd);
        maps->query_fd = -1;
        reread(maps);
    }
}

void live_maps_free(struct live_maps *maps)
{
    cleanup_close(&maps->query_fd);
    maps_free(&maps->reread);
}

static bool same_by_query(const struct live_maps *maps, bool files_only)
{
    uint64_t flags = QUERY_EXECUTABLE | (files_only ? QUERY_FILE : 0), next = 0;
    struct mapping now;
    VECTOR_EACH (known, &maps->current->list) {
        if (!is_checked_code(known, files_only))
            continue;
        if (!query(maps, next, flags, &now) || now.start != known->start || now.end != known->end ||
            now.inode != known->inode || now.device != known->device || now.offset != known->offset)
            return false;
        next = now.end;
    }
    return !query(maps, next, flags, &now);
}

/* New code changes the totals, unless it replaces old code, whose link then changes. */
static bool same_by_links(const struct live_maps *maps)
{
    if (!same_totals(maps))
        return false;
    VECTOR_EACH (known, &maps->current->list)
        if (is_checked_code(known, true) && !target_still_maps(maps->target, known))
            return false;
    return true;
}

void live_maps_check_code(struct live_maps *maps, bool files_only)
{
    // The query steps over every thread's stack, so the links are asked first.
    if (!same_by_links(maps) && !(maps->query_fd >= 0 && same_by_query(maps, files_only)))
        reread(maps);
}

static bool find_readable(const struct maps *maps, uint64_t address, struct mapping *found)
{
    const struct mapping *mapping = maps_find_from(maps, address);
    while (mapping && !mapping->readable)
        mapping = maps_find_from(maps, mapping->end);
    if (mapping)
        *found = *mapping;
    return mapping != NULL;
}

bool live_maps_find_stack(struct live_maps *maps, uint64_t sp, struct mapping *found)
{
    bool exists;
    if (maps->query_fd >= 0) {
        exists = query(maps, sp, QUERY_READABLE, found);
    } else {
        exists = find_readable(maps->current, sp, found);
        if ((!exists || found->start > sp) && !same_totals(maps)) {
            reread(maps);
            exists = find_readable(maps->current, sp, found);
        }
    }
    return exists && (found->start <= sp || found->start - sp <= OVERFLOW_REACH);
}
