/* from_fuse ID PROGRAM: runs PROGRAM as that user, from that user's FUSE mount at ./mount. */
#define FUSE_USE_VERSION 31
#include "target.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>

static int program;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    *status = (struct stat){.st_mode = S_IFDIR | 0755};
    if (!strcmp(path, "/program"))
        return fstat(program, status);
    return strcmp(path, "/") != 0 ? -ENOENT : 0;
}

static int read_bytes(const char *path, char *buffer, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    (void)path;
    (void)file;
    return (int)pread(program, buffer, size, offset);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3 && unshare(CLONE_NEWNS) == 0);
    CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 && mkdir("mount", 0755) == 0);
    int user = (int)strtol(argv[1], NULL, 10), device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    program = open(argv[2], O_RDONLY | O_CLOEXEC);
    char text[128];
    snprintf(text, sizeof(text), "fd=%d,rootmode=40000,user_id=%d,group_id=%d", device, user, user);
    CHECK(mount("program", "mount", "fuse.test", MS_RDONLY, text) == 0);
    if (fork() == 0) {
        struct fuse_operations operations = {.getattr = get_attributes, .read = read_bytes};
        struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
        struct fuse *server = fuse_new(&arguments, &operations, sizeof(operations), NULL);
        snprintf(text, sizeof(text), "/dev/fd/%d", device);
        _exit(fuse_mount(server, text) || fuse_loop(server));
    }
    CHECK(chmod(".", 0755) == 0 && setgid(user) == 0 && setuid(user) == 0);
    return execl("mount/program", "program", NULL);
}
