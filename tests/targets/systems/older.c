/* Preloaded into stackdump, it makes the kernel seem to have the traits that $TRAITS lists. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define REPLACES(name) __asm__(#name)

int open_at(int directory, const char *path, int flags, mode_t mode) REPLACES(openat64);
int open_path(const char *path, int flags, mode_t mode) REPLACES(open64);
int wait_for_id(idtype_t type, id_t id, siginfo_t *event, int options) REPLACES(waitid);
int control(int fd, unsigned long request, void *argument) REPLACES(ioctl);
ssize_t read_at(int fd, void *buffer, size_t size, off_t offset) REPLACES(pread64);
ssize_t read_on(int fd, char *buffer, size_t size) REPLACES(read);

static int pagemap = -1;

static int has(const char *trait)
{
    const char *traits = getenv("TRAITS");
    return traits && strstr(traits, trait);
}

static int fail(int code)
{
    errno = code;
    return -1;
}

int open_at(int directory, const char *path, int flags, mode_t mode)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (has("no_thread_self") && strstr(path, "thread-self"))
        return fail(ENOENT);
    if (has("no_syscall_file") &&
        (!strcmp(name, "syscall") || !strcmp(name, "schedstat") || !strcmp(name, "wchan")))
        return fail(ENOENT);
    int fd = (int)syscall(SYS_openat, directory, path, flags, mode);
    pagemap = !strcmp(name, "pagemap") ? fd : fd == pagemap ? -1 : pagemap;
    return fd;
}

int open_path(const char *path, int flags, mode_t mode)
{
    return open_at(AT_FDCWD, path, flags, mode);
}

int wait_for_id(idtype_t type, id_t id, siginfo_t *event, int options)
{
    if (has("narrow_waitid") && options & __WALL)
        return fail(EINVAL);
    return (int)syscall(SYS_waitid, type, id, event, options, NULL);
}

/* PAGEMAP_SCAN and PROCMAP_QUERY are both of type 'f'. */
int control(int fd, unsigned long request, void *argument)
{
    if (has("old_pagemap") && (request >> 8 & 0xff) == 'f')
        return fail(ENOTTY);
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

/* Bits 55 to 60 were the logarithm of the page size. */
ssize_t read_at(int fd, void *buffer, size_t size, off_t offset)
{
    ssize_t got = syscall(SYS_pread64, fd, buffer, size, offset);
    uint64_t *entries = buffer;
    for (ssize_t i = 0; fd == pagemap && has("old_pagemap") && i < got / 8; i++)
        entries[i] = (entries[i] & ~(UINT64_C(63) << 55)) | UINT64_C(12) << 55;
    return got;
}

/* The flags are the seventh field from a thread's state on. */
ssize_t read_on(int fd, char *buffer, size_t size)
{
    ssize_t got = syscall(SYS_read, fd, buffer, size);
    char *ids = got > 0 && has("no_nspid") ? memmem(buffer, (size_t)got, "\nNSpid:", 7) : NULL;
    if (ids)
        ids[1] = '_';
    char *field = got > 0 && has("vcpu_flag") ? memmem(buffer, (size_t)got, ") R ", 4) : NULL;
    for (int i = 0; field && i < 7; i++)
        field = strchr(field, ' ') + 1;
    char digits[16];
    if (field)
        memcpy(field, digits, (size_t)sprintf(digits, "%lu", strtoul(field, NULL, 10) | 0x10));
    return got;
}
