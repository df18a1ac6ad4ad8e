/* What a descriptor of some process refers to, found without opening it. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

enum open_file_kind {
    OPEN_OTHER,
    OPEN_PIPE,
    OPEN_SOCKET,
    OPEN_PATH,
    OPEN_FIFO,
    OPEN_TERMINAL,
    OPEN_PTY_MASTER,
    OPEN_FUSE_DEVICE
};

/* These stand for the inode of a device whose every opening is another object. */
#define PTY_MASTER_KEY UINT64_MAX
#define FUSE_DEVICE_KEY (UINT64_MAX - 1)

struct open_file {
    enum open_file_kind kind;
    dev_t device; /* 0 for a pipe or a socket */
    uint64_t inode;
    uint64_t size;
    bool unlinked;
    char link[PATH_MAX];
};

/* Reads the link in /proc. What has a path is OPEN_PATH, with no more known. */
bool open_file_read(int directory, const char *link, struct open_file *file);
/* Completes an OPEN_PATH from the kernel's cache, so that a dead file server cannot block it. */
void open_file_identify(int directory, const char *link, struct open_file *file);
