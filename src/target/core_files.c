/* A core leaves out what the process's files hold, so those are found and checked against it. */
#include "target/core.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/core_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MOST_PATCHED 64 /* one byte in so many */

enum match { MATCH_PROVEN, MATCH_LIKELY, MATCH_NOT };

struct wanted_file {
    const struct mapping *mapping;
    struct span saved_start; /* the file's first bytes as the core has them, or size 0 */
};

static bool same_bytes(struct span left, struct span right)
{
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

struct comparison {
    uint64_t bytes, differing;
};

/* Of one segment, as far as the core has it. */
static struct comparison compare_segment(struct core *core, uint64_t address, struct span ours)
{
    const struct span *saved = copied_bytes_find(&core->saved, address);
    struct span theirs =
        saved ? span_slice(*saved, address - saved->start, ours.size) : (struct span){0};
    struct comparison result = {theirs.size};
    for (size_t i = 0; i < theirs.size; i++)
        result.differing += theirs.bytes[i] != ours.bytes[i];
    return result;
}

/*
 * The headers must be equal. The rest of what is not writable may differ a little, since runtimes
 * and debuggers patch code.
 */
static enum match compare_bytes(struct core *core, const struct wanted_file *wanted,
                                struct span file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (!elf_image_header(file, &header))
        return MATCH_NOT;
    size_t size =
        MIN(header.e_phoff + (size_t)header.e_phnum * header.e_phentsize, wanted->saved_start.size);
    if (!same_bytes(span_slice(wanted->saved_start, 0, size), span_slice(file, 0, size)))
        return MATCH_NOT;
    enum match match = MATCH_LIKELY;
    uint64_t bias = 0;
    for (size_t i = 0; i < header.e_phnum && elf_image_segment(file, &header, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !segment.p_offset)
            bias = wanted->mapping->start - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || segment.p_flags & PF_W)
            continue;
        struct comparison found = compare_segment(
            core, bias + segment.p_vaddr, span_slice(file, segment.p_offset, segment.p_filesz));
        if (found.differing > found.bytes / MOST_PATCHED)
            return MATCH_NOT;
        if (segment.p_flags & PF_X && found.bytes == segment.p_filesz && !found.differing)
            match = MATCH_PROVEN;
    }
    return match;
}

static enum match compare(struct core *core, const struct wanted_file *wanted,
                          const struct core_file *file)
{
    struct span build_id = elf_image_build_id(wanted->saved_start);
    if (build_id.size)
        return same_bytes(build_id, elf_image_build_id(file->bytes)) ? MATCH_PROVEN : MATCH_NOT;
    Elf64_Ehdr header;
    if (elf_image_header(wanted->saved_start, &header))
        return compare_bytes(core, wanted, file->bytes);
    struct stat status;
    bool is_older = fstat(file->fd, &status) == 0 && status.st_mtime <= core->time / SECOND;
    return is_older && !wanted->mapping->deleted ? MATCH_LIKELY : MATCH_NOT;
}

/* A file at `path` that is not the right one sets *mismatched. */
static bool try_path(struct core *core, const struct wanted_file *wanted, const char *path,
                     const char **mismatched)
{
    struct core_file file = {.fd = file_open_regular(AT_FDCWD, path)};
    if (file.fd < 0)
        return false;
    file.bytes = core_map_file(file.fd);
    enum match match = file.bytes.size ? compare(core, wanted, &file) : MATCH_NOT;
    if (match == MATCH_NOT) {
        *mismatched = *mismatched ? *mismatched : arena_strdup(&core->maps.paths, path);
        munmap((void *)file.bytes.bytes, file.bytes.size);
        close(file.fd);
        return false;
    }
    Elf64_Ehdr header;
    if (match == MATCH_LIKELY && elf_image_header(file.bytes, &header))
        warnings_add(&core->warnings, WARNING_NOTE, "module_unverified",
                     "the core has no build ID for %s, which is trusted because its headers fit",
                     path);
    core->files.items[wanted->mapping->inode - 1] = file;
    return true;
}

/* Each directory may be a copy of the process's root, or just hold its files. */
static bool try_directories(struct core *core, const struct wanted_file *wanted,
                            const char *directories, const char **mismatched)
{
    const char *names[] = {wanted->mapping->path, path_basename(wanted->mapping->path)};
    for (const char *at = directories; at && *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        for (size_t i = 0; length && i < ARRAY_SIZE(names); i++) {
            AUTO_FREE(char) path = xasprintf("%.*s/%s", length, at, names[i]);
            if (try_path(core, wanted, path, mismatched))
                return true;
        }
        at += length;
    }
    return false;
}

static void find_file(struct core *core, const struct wanted_file *wanted, bool is_program,
                      const struct core_request *request)
{
    const char *given = is_program ? request->executable : NULL,
               *directories = request->directories;
    const char *path = wanted->mapping->path, *mismatched = NULL;
    if (given ? try_path(core, wanted, given, &mismatched)
              : try_path(core, wanted, path, &mismatched) ||
                    try_directories(core, wanted, directories, &mismatched))
        return;
    // Data files are many, and are seldom missed.
    Elf64_Ehdr header;
    if (!elf_image_header(wanted->saved_start, &header))
        return;
    const char *remedy = is_program
                             ? "pass it with -e"
                             : "copy it into a directory, and give that with --debuginfo-path";
    if (mismatched)
        warnings_add(&core->warnings, WARNING_NOTE, "build_id_mismatch",
                     "%s is another build than the one in the core, so it gives no names; find the "
                     "right one, then %s",
                     mismatched, remedy);
    else
        warnings_add(&core->warnings, WARNING_NOTE, "module_missing",
                     "%s was not found; get it from the machine that ran it, then %s", path,
                     remedy);
}

static struct span saved_start_of(struct core *core, const struct mapping *mapping)
{
    const struct span *span = copied_bytes_find(&core->saved, mapping->start);
    if (!span || mapping->offset)
        return (struct span){0};
    return span_slice(*span, mapping->start - span->start, mapping->end - mapping->start);
}

void core_find_files(struct core *core, const struct core_request *request, uint64_t entry_point)
{
    AUTO_VECTOR(struct wanted_file) wanted = {0};
    VECTOR_EACH (mapping, &core->notes.files.list) {
        struct wanted_file here = {mapping, saved_start_of(core, mapping)};
        if (!wanted.count || mapping->inode > wanted.count) {
            vector_push(&wanted, here);
            vector_push(&core->files, (struct core_file){.fd = -1});
        } else if (!wanted.items[mapping->inode - 1].saved_start.size && here.saved_start.size) {
            wanted.items[mapping->inode - 1] = here;
        }
    }
    const struct mapping *program = maps_find(&core->notes.files, entry_point);
    VECTOR_EACH (file, &wanted) {
        bool is_program = program && file->mapping->inode == program->inode;
        find_file(core, file, is_program, request);
    }
}

int core_open_mapped_file(const struct core *core, const struct mapping *mapping)
{
    int fd = core->files.items[mapping->inode - 1].fd;
    errno = ENOENT;
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}
