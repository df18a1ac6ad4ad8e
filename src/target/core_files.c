/* A core leaves out what the process's files hold, so those are found and checked against it. */
#include "target/core.h"

#include "base/clock.h"
#include "base/file.h"
#include "target/core_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum match { MATCH_PROVEN, MATCH_LIKELY, MATCH_NOT };

struct wanted_file {
    const struct mapping *mapping;
    struct span saved_start; /* the file's first bytes as the core has them, or size 0 */
};

static bool same_bytes(struct span left, struct span right)
{
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

/* Compares what the core has of the parts of a program that never change in memory. */
static enum match compare_bytes(struct core *core, const struct mapping *first, struct span file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    enum match match = MATCH_LIKELY;
    if (!elf_image_header(file, &header))
        return MATCH_NOT;
    for (size_t i = 0; i < header.e_phnum && elf_image_segment(file, &header, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W && segment.p_offset))
            continue;
        // patchelf makes a first segment that is written to, but not in its headers.
        uint64_t size = segment.p_flags & PF_W
                            ? header.e_phoff + header.e_phnum * header.e_phentsize
                            : segment.p_filesz;
        VECTOR_EACH (mapping, &core->notes.files.list) {
            uint64_t from = MAX(segment.p_offset, mapping->offset);
            uint64_t to =
                MIN(segment.p_offset + size, mapping->offset + mapping->end - mapping->start);
            uint64_t address = mapping->start + from - mapping->offset;
            const struct span *saved = mapping->inode == first->inode && from < to
                                           ? copied_bytes_find(&core->saved, address)
                                           : NULL;
            if (!saved)
                continue;
            struct span theirs = span_slice(*saved, address - saved->start, to - from);
            if (!same_bytes(theirs, span_slice(file, from, theirs.size)))
                return MATCH_NOT;
            if (segment.p_flags & PF_X && theirs.size == segment.p_filesz)
                match = MATCH_PROVEN;
        }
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
        return compare_bytes(core, wanted->mapping, file->bytes);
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
                     "the core has neither the build ID nor the code of %s, so a later build of it "
                     "could pass for the right one",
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
            AUTO_FREE char *path = xasprintf("%.*s/%s", length, at, names[i]);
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
                     "right one, and %s",
                     mismatched, remedy);
    else
        warnings_add(&core->warnings, WARNING_NOTE, "module_missing",
                     "%s was not found; get it from the machine that ran it, and %s", path, remedy);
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
    AUTO_VECTOR VECTOR(struct wanted_file) wanted = {0};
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
