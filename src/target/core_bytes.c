#include "target/core_bytes.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define LARGEST_CORE (256 * GIB)

struct file_sink {
    struct unpack_sink sink;
    const char *directory;
    int fd;
    uint64_t size;
    uint64_t room; /* on the disk. Zeros take none. */
    struct span mapped;
};

struct span core_map_file(int fd)
{
    struct stat status;
    void *bytes = fstat(fd, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? (struct span){0} : (struct span){0, (size_t)status.st_size, bytes};
}

static struct error *add_to_file(struct unpack_sink *self, const void *block, size_t size)
{
    struct file_sink *file = CONTAINER_OF(self, struct file_sink, sink);
    const uint8_t *bytes = block;
    bool is_hole = !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
    self->is_corrupt = true;
    if (file->size + size > LARGEST_CORE)
        return error_new(ERROR_FAILED, "unpacks to more than 256 GiB; unpack it yourself");
    errno = ENOSPC;
    if (!is_hole && (size > file->room || lseek(file->fd, (off_t)file->size, SEEK_SET) < 0 ||
                     !file_write_all(file->fd, bytes, size)))
        return error_new(ERROR_FAILED, "cannot be unpacked in %s (%s); set TMPDIR to another place",
                         file->directory, strerror(errno));
    self->is_corrupt = false;
    file->room -= is_hole ? 0 : size;
    file->size += size;
    return NULL;
}

static void map_anew(struct file_sink *file)
{
    if (file->mapped.size)
        munmap((void *)file->mapped.bytes, file->mapped.size);
    file->mapped =
        ftruncate(file->fd, (off_t)file->size) ? (struct span){0} : core_map_file(file->fd);
}

static const uint8_t *tail_of_file(struct unpack_sink *self, size_t size)
{
    struct file_sink *file = CONTAINER_OF(self, struct file_sink, sink);
    map_anew(file);
    return file->mapped.size ? file->mapped.bytes + file->size - size : NULL;
}

struct error *core_unpack(struct span *compressed)
{
    const char *directory = getenv("TMPDIR") ?: "/var/tmp";
    AUTO_FREE(char) path = xasprintf("%s/stackdump-XXXXXX", directory);
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    struct statvfs disk;
    if (fd < 0 || unlink(path) < 0 || fstatvfs(fd, &disk) < 0)
        return error_new(ERROR_FAILED, "cannot be unpacked in %s (%s); set TMPDIR to another place",
                         directory, strerror(errno));
    // The machine's services need the disk too.
    struct file_sink file = {
        {add_to_file, tail_of_file}, directory, fd, .room = disk.f_bavail * disk.f_frsize / 2};
    struct error *error = unpack(compressed->bytes, compressed->size, &file.sink);
    map_anew(&file);
    munmap((void *)compressed->bytes, compressed->size);
    *compressed = file.mapped;
    if (error && (file.sink.is_corrupt || !file.mapped.size))
        return error;
    error_free(error);
    return NULL;
}
