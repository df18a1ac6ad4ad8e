/* A core leaves out what the process's files hold, so those are found and checked against it. */
#include "target/core.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum match { MATCH_PROVEN, MATCH_LIKELY, MATCH_NOT };

struct wanted_file {
    const struct mapping *mapping;
    struct span saved_start; /* the file's first bytes as the core has them, or size 0 */
};

struct span core_map_file(int fd)
{
    struct stat status;
    void *bytes = fstat(fd, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? (struct span){0} : (struct span){0, (size_t)status.st_size, bytes};
}

static bool same_bytes(struct span left, struct span right)
{
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

static enum match compare(const struct core *core, const struct wanted_file *wanted,
                          const struct core_file *file)
{
    struct span build_id = elf_image_build_id(wanted->saved_start);
    if (build_id.size)
        return same_bytes(build_id, elf_image_build_id(file->bytes)) ? MATCH_PROVEN : MATCH_NOT;

    Elf64_Ehdr header;
    size_t size = MIN(MIN(wanted->saved_start.size, file->bytes.size), 4 * KIB);
    if (elf_image_header(wanted->saved_start, &header) &&
        memcmp(wanted->saved_start.bytes, file->bytes.bytes, size) != 0)
        return MATCH_NOT;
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
                     "the core has no build ID for %s, which is trusted because it is older", path);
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

static void find_file(struct core *core, const struct wanted_file *wanted, const char *given,
                      const char *directories)
{
    const char *path = wanted->mapping->path, *mismatched = NULL;
    if (given ? try_path(core, wanted, given, &mismatched)
              : try_path(core, wanted, path, &mismatched) ||
                    try_directories(core, wanted, directories, &mismatched))
        return;
    // Data files are many, and are seldom missed.
    Elf64_Ehdr header;
    if (!elf_image_header(wanted->saved_start, &header))
        return;
    if (mismatched)
        warnings_add(&core->warnings, WARNING_NOTE, "build_id_mismatch",
                     "%s is another build than the one in the core, so it gives no names; pass the "
                     "right one with -e or in --debuginfo-path",
                     mismatched);
    else
        warnings_add(&core->warnings, WARNING_NOTE, "module_missing",
                     "%s was not found; pass it with -e or in --debuginfo-path", path);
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
        find_file(core, file, is_program ? request->executable : NULL, request->directories);
    }
}

int core_open_mapped_file(const struct core *core, const struct mapping *mapping)
{
    int fd = core->files.items[mapping->inode - 1].fd;
    errno = ENOENT;
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}
