#include "capture/live_maps.h"

#include "target/elf_image.h"
#include "target/proc.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* How far below its stack an overflowed thread's sp may be. */
#define OVERFLOW_REACH MIB
/* Beyond this, asking about every file is quicker than looking for those that stacks point to. */
#define MOST_SEARCHED (64 * KIB)

/* struct procmap_query of <linux/fs.h>, which older headers lack. */
struct map_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name_address, build_id_address;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { QUERY_READABLE = 0x1, QUERY_OR_NEXT = 0x10 };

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

static bool is_file_code(const struct mapping *mapping)
{
    return mapping->executable && mapping->inode;
}

static void use_maps(struct live_maps *maps, const struct maps *current)
{
    maps->current = current;
    maps->file_code.count = maps->mapped_bytes = maps->code_bytes = maps->data_bytes = 0;
    VECTOR_EACH (mapping, &current->list) {
        // [vsyscall] is in the text of the maps, but is no mapping.
        uint64_t size = (int64_t)mapping->start >= 0 ? mapping->end - mapping->start : 0;
        maps->mapped_bytes += size;
        maps->code_bytes += mapping->executable && !mapping->writable ? size : 0;
        maps->data_bytes += mapping->writable && !mapping->shared ? size : 0;
        if (is_file_code(mapping))
            vector_push(&maps->file_code, *mapping);
    }
}

/*
 * Whether the kernel's totals are still those of the maps. The total of code is needed too, since
 * the loader first reserves a library's whole range and only then maps its code into that.
 */
static bool same_totals(const struct live_maps *maps, bool only_code)
{
    // A JIT compiler's code may be writable too. Old kernels count data in another way.
    struct proc_status status;
    return proc_read_status(maps->target->task_dir, maps->target->live_tid, &status) &&
           status.code_bytes == maps->code_bytes &&
           (only_code || (status.mapped_bytes == maps->mapped_bytes &&
                          (maps->query_fd < 0 || status.data_bytes == maps->data_bytes)));
}

/* A JIT compiler's code in a shared file comes and goes, and has no names there. */
static bool has_lost_code(const struct live_maps *maps, const struct maps *now)
{
    VECTOR_EACH (code, &maps->file_code) {
        const struct mapping *same = maps_find(now, code->start);
        if (!code->shared && !(same && same->executable && same->inode == code->inode &&
                               same->start - same->offset == code->start - code->offset))
            return true;
    }
    return false;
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
    maps_parse(&maps->reread, text.bytes, text.length);
    maps->code_epoch += has_lost_code(maps, &maps->reread);
    use_maps(maps, &maps->reread);
}

void live_maps_init(struct live_maps *maps, struct target *target, struct workspace *workspace,
                    const struct maps *surveyed)
{
    *maps = (struct live_maps){.target = target, .workspace = workspace};
    use_maps(maps, surveyed);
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
    vector_free(&maps->file_code);
}

/* New code changes the totals, unless it replaces old code, whose link then changes. */
static bool same_links(const struct live_maps *maps, const bool *wanted)
{
    for (size_t i = 0; i < maps->file_code.count; i++)
        if ((!wanted || wanted[i]) && !target_still_maps(maps->target, &maps->file_code.items[i]))
            return false;
    return true;
}

void live_maps_check_code(struct live_maps *maps)
{
    if (!same_totals(maps, false) || !same_links(maps, NULL))
        reread(maps);
}

static void note_code_at(const struct live_maps *maps, uint64_t address, bool *is_used)
{
    size_t after = vector_upper_bound(&maps->file_code, .start, address);
    if (after && address < maps->file_code.items[after - 1].end)
        is_used[after - 1] = true;
}

void live_maps_check_stacks(struct live_maps *maps, struct thread *const *threads, size_t count)
{
    AUTO_FREE(bool) is_used = xcalloc(maps->file_code.count + 1, sizeof(*is_used));
    size_t word = maps->target->arch->word_size, searched = 0;
    bool is_known = true;
    for (size_t i = 0; i < count; i++) {
        const struct thread *thread = threads[i];
        is_known &= maps_is_code(maps->current, thread->registers.pc);
        note_code_at(maps, thread->registers.pc, is_used);
        for (size_t at = 0; at < ARRAY_SIZE(thread->registers.value); at++)
            note_code_at(maps, thread->registers.value[at], is_used);
        searched += thread->stack.size;
        for (size_t at = -thread->stack.start % word;
             searched <= MOST_SEARCHED && at < thread->stack.size; at += word)
            note_code_at(maps, span_word(thread->stack, at, word), is_used);
    }
    if (count && (!is_known || !same_totals(maps, true) ||
                  !same_links(maps, searched <= MOST_SEARCHED ? is_used : NULL)))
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
        if ((!exists || found->start > sp) && !same_totals(maps, false)) {
            reread(maps);
            exists = find_readable(maps->current, sp, found);
        }
    }
    return exists && (found->start <= sp || found->start - sp <= OVERFLOW_REACH);
}
