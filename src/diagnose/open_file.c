#include "diagnose/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

bool open_file_read(int directory, const char *link, struct open_file *file)
{
    ssize_t length = readlinkat(directory, link, file->link, sizeof(file->link) - 1);
    if (length <= 0)
        return false;
    file->link[length] = '\0';
    file->device = file->inode = file->size = 0;
    file->unlinked = false;
    file->kind = file->link[0] == '/'                  ? OPEN_PATH
                 : starts_with(file->link, "pipe:[")   ? OPEN_PIPE
                 : starts_with(file->link, "socket:[") ? OPEN_SOCKET
                                                       : OPEN_OTHER;
    if (starts_with(file->link, "/dev/")) {
        file->kind = ends_with(file->link, "/ptmx")         ? OPEN_PTY_MASTER
                     : same_string(file->link, "/dev/fuse") ? OPEN_FUSE_DEVICE
                     : string_matches(file->link, LIST("/dev/pts/*", "/dev/tty*", "/dev/console"))
                         ? OPEN_TERMINAL
                         : OPEN_PATH;
        file->inode = file->kind == OPEN_PTY_MASTER    ? PTY_MASTER_KEY
                      : file->kind == OPEN_FUSE_DEVICE ? FUSE_DEVICE_KEY
                                                       : 0;
    }
    if (file->kind == OPEN_PIPE || file->kind == OPEN_SOCKET)
        file->inode = strtoull(strchr(file->link, '[') + 1, NULL, 10);
    return true;
}

void open_file_identify(int directory, const char *link, struct open_file *file)
{
    struct statx status;
    if (file->kind != OPEN_PATH ||
        statx(directory, link, AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_INO | STATX_SIZE | STATX_NLINK, &status))
        return;
    file->device = makedev(status.stx_dev_major, status.stx_dev_minor);
    file->inode = status.stx_ino;
    file->size = status.stx_size;
    file->unlinked = status.stx_nlink == 0;
    if (S_ISFIFO(status.stx_mode))
        file->kind = OPEN_FIFO;
}
