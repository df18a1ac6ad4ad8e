#include "target/core.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash_map.h"
#include "target/core_bytes.h"
#include "target/core_loader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static size_t read_core(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct memory *all = &CONTAINER_OF(self, struct target, memory)->core->all.memory;
    return all->read(all, address, buffer, size);
}

static void index_saved_bytes(struct core *core)
{
    VECTOR_EACH (segment, &core->notes.segments) {
        uint64_t offset = MIN(segment->p_offset, core->file.size);
        size_t size = MIN(MIN(segment->p_filesz, segment->p_memsz), core->file.size - offset);
        copied_bytes_add(&core->saved,
                         (struct span){segment->p_vaddr, size, core->file.bytes + offset});
    }
    copied_bytes_seal(&core->saved);
}

/* gcore has no segment for an unchanged mapping of a file, so the file must say what is code. */
static bool is_code_in_file(struct core *core, const struct mapping *mapping)
{
    const struct mapping *first = mapping;
    while (first > core->notes.files.list.items && first[-1].inode == mapping->inode &&
           mapping - first < 16)
        first--;
    struct span image = core->files.items[mapping->inode - 1].bytes;
    const struct span *saved = copied_bytes_find(&core->saved, first->start);
    if (!image.size && saved)
        image = span_slice(*saved, first->start - saved->start, UINT64_MAX);

    Elf64_Ehdr header;
    Elf64_Phdr segment;
    // The sections of a PE file are mapped one by one. Any of them may be code.
    if (!elf_image_header(image, &header))
        return image.size > 2 && memcmp(image.bytes, "MZ", 2) == 0;
    uint64_t bias = 0;
    bool has_bias = false;
    for (size_t i = 0; i < header.e_phnum && elf_image_segment(image, &header, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (!has_bias)
            bias = first->start - first->offset + segment.p_offset - segment.p_vaddr;
        has_bias = true;
        uint64_t start = bias + segment.p_vaddr;
        if ((segment.p_flags & PF_X) && start < mapping->end &&
            mapping->start < start + segment.p_memsz)
            return true;
    }
    return false;
}

static struct mapping mapping_of_segment(const struct core *core, const Elf64_Phdr *segment,
                                         uint64_t vdso)
{
    struct mapping mapping = {.path = segment->p_vaddr == vdso ? "[vdso]" : ""};
    const struct mapping *file = maps_find(&core->notes.files, segment->p_vaddr);
    if (file) {
        mapping = *file;
        mapping.offset += segment->p_vaddr - file->start;
    }
    mapping.start = segment->p_vaddr;
    mapping.end = segment->p_vaddr + segment->p_memsz;
    mapping.readable = segment->p_flags & PF_R;
    mapping.writable = segment->p_flags & PF_W;
    mapping.executable = segment->p_flags & PF_X;
    return mapping;
}

static void build_maps(struct core *core, uint64_t vdso)
{
    AUTO_OWNER(struct maps, list) segments = {0}, both = {0};
    VECTOR_EACH (segment, &core->notes.segments)
        vector_push(&segments.list, mapping_of_segment(core, segment, vdso));
    vector_sort_by(&segments.list, .start);
    VECTOR_EACH (mapping, &segments.list)
        vector_push(&both.list, *mapping);
    VECTOR_EACH (file, &core->notes.files.list) {
        struct mapping mapping = *file;
        if (maps_find(&segments, file->start))
            continue;
        mapping.executable = is_code_in_file(core, file);
        vector_push(&both.list, mapping);
    }
    vector_sort_by(&both.list, .start);
    VECTOR_EACH (mapping, &both.list)
        if (!core->maps.list.count || vector_last(&core->maps.list)->end <= mapping->start)
            vector_push(&core->maps.list, *mapping);
}

/* Bytes that a truncated core has lost may have differed from the file's, and stay unreadable. */
static void index_all_bytes(struct core *core)
{
    struct hash_map saved_sizes = {0};
    VECTOR_EACH (segment, &core->notes.segments)
        hash_map_put(&saved_sizes, segment->p_vaddr, segment->p_filesz);
    VECTOR_EACH (mapping, &core->maps.list) {
        const uint64_t *saved = hash_map_find(&saved_sizes, mapping->start);
        uint64_t skip = saved && !mapping->executable ? *saved : 0,
                 size = mapping->end - mapping->start;
        struct span file =
            mapping->inode ? core->files.items[mapping->inode - 1].bytes : (struct span){0};
        if (mapping->readable && skip < size && mapping->offset < file.size &&
            skip < file.size - mapping->offset)
            copied_bytes_add(&core->all,
                             (struct span){mapping->start + skip,
                                           MIN(size, file.size - mapping->offset) - skip,
                                           file.bytes + mapping->offset + skip});
    }
    hash_map_free(&saved_sizes);
    VECTOR_EACH (span, &core->saved.spans)
        copied_bytes_add(&core->all, *span);
    copied_bytes_seal(&core->all);
}

static void fill_target(struct target *target)
{
    const struct core_notes *notes = &target->core->notes;
    struct identity *identity = &target->identity;
    target->arch = notes->arch;
    target->memory.read = read_core;
    target->shares_our_root = true;
    identity->pid = identity->inner_pid = notes->pid;
    identity->ppid = notes->ppid;
    identity->uid = notes->uid;
    identity->name = notes->name;
    char *rest = arena_strdup(&target->arena, notes->arguments);
    for (const char *word; (word = strsep(&rest, " "));)
        if (*word)
            vector_push(&identity->command, word);
    target_set_auxv(target, notes->auxv.bytes, notes->auxv.size);
}

/* The kernel leaves one for each page that the process has not touched. */
static void list_holes(struct core *core, int fd)
{
    off_t size = (off_t)core->file.size;
    for (off_t at = 0, hole; (hole = lseek(fd, at, SEEK_HOLE)) >= 0 && hole < size;) {
        at = lseek(fd, hole, SEEK_DATA);
        if (at <= hole && errno != ENXIO)
            return;
        at = at > hole ? at : size;
        vector_push(&core->holes, (struct address_range){(uint64_t)hole, (uint64_t)at});
    }
}

static struct error *load(struct target *target, const struct core_request *request)
{
    struct core *core = target->core;
    AUTO_CLOSE int executable =
        request->executable ? file_open_regular(AT_FDCWD, request->executable) : -1;
    if (request->executable && executable < 0)
        return error_new(ERROR_FAILED, "cannot open %s: %s", request->executable,
                         file_strerror(errno));
    AUTO_CLOSE int fd = file_open_regular(AT_FDCWD, request->path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_new(ERROR_FAILED, "cannot open %s: %s", request->path, file_strerror(errno));
    if (!status.st_size)
        return error_new(ERROR_FAILED, "%s is empty; was the disk full, or `ulimit -c` too low?",
                         request->path);
    if (!(core->file = core_map_file(fd)).size)
        return error_os(errno, "map %s", request->path);
    core->time = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;

    bool is_plain = core->file.size >= SELFMAG && memcmp(core->file.bytes, ELFMAG, SELFMAG) == 0;
    if (is_plain)
        list_holes(core, fd);
    AUTO_ERROR struct error *error = is_plain ? NULL : core_unpack(&core->file);
    if (error || (error = core_notes_parse(&core->notes, core->file)))
        return error_new(ERROR_FAILED, "%s %s", request->path, error->message);
    if (core->notes.truncated)
        warnings_add(&core->warnings, WARNING_INCOMPLETE, "core_truncated",
                     "%s is cut short, so stacks and tasks may be missing", request->path);
    fill_target(target);
    index_saved_bytes(core);
    if (!core->notes.files.list.count)
        core_list_loaded_files(&core->notes, &core->saved);
    core_find_files(core, request, target_auxv(target, AT_ENTRY));
    build_maps(core, target_auxv(target, AT_SYSINFO_EHDR));
    index_all_bytes(core);
    return NULL;
}

static void core_free(struct core *core)
{
    VECTOR_EACH (file, &core->files) {
        cleanup_close(&file->fd);
        if (file->bytes.size)
            munmap((void *)file->bytes.bytes, file->bytes.size);
    }
    if (core->file.size)
        munmap((void *)core->file.bytes, core->file.size);
    vector_free(&core->files);
    vector_free(&core->holes);
    copied_bytes_free(&core->saved);
    copied_bytes_free(&core->all);
    maps_free(&core->maps);
    core_notes_free(&core->notes);
    warnings_free(&core->warnings);
    free(core);
}

struct error *target_open_core(struct target *target, const struct core_request *request)
{
    *target = closed_target;
    target->core = xcalloc(1, sizeof(*target->core));
    target->core_maps = &target->core->maps;
    target->free_core = core_free;
    copied_bytes_init(&target->core->saved);
    copied_bytes_init(&target->core->all);
    struct error *error = load(target, request);
    if (error)
        target_close(target);
    return error;
}
