/* Reading and opening files. Failure is -1 or false, with errno set. */
#pragma once

#include "base/text.h"

/* Replaces contents with the whole file, which may be in /proc. More than limit bytes is EFBIG. */
bool file_read(int directory, const char *path, size_t limit, struct text *contents);
/* The same from where an open descriptor stands. */
bool file_read_fd(int fd, size_t limit, struct text *contents);
/* One read, NUL-terminated, without allocating: for the one-line files of /proc. */
ssize_t file_read_short(int directory, const char *path, char *buffer, size_t size);
bool file_write_all(int fd, const void *bytes, size_t size);

/*
 * Opens for reading, but only a regular file: opening a FIFO can block, and opening a device can
 * act on it. Anything else is EMEDIUMTYPE.
 */
int file_open_regular(int directory, const char *path);
/* The same as if chrooted to the directory `root`: neither .. nor a symbolic link leads out. */
int file_open_in_root(int root, const char *path);
/* The same, but gives only an O_PATH handle, of a file of any kind. */
int file_find_in_root(int root, const char *path);
/* strerror, with the meanings that EMEDIUMTYPE and EWOULDBLOCK have for an opening. */
const char *file_strerror(int os_code);

/* How many more descriptors can be opened, counting no further than `wanted`. */
size_t file_free_descriptors(size_t wanted);

/* Consumes an O_PATH descriptor. Reopening through it leaves no moment to swap the file. */
int file_reopen_if_regular(int handle);
