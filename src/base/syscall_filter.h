/*
 * System calls that stackdump can do without. A seccomp filter that it has inherited may punish one
 * with death, as systemd's SystemCallFilter= does, and no other filter can soften that.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Under a filter, tries each such call in a child. Call it once, before any thread is started. */
void syscall_filter_probe(void);

bool syscall_is_fatal(long number);

/* syscall(2), except that a fatal call fails with EPERM. syscall_filter.c must list the call. */
#define optional_syscall(number, ...)                                                              \
    (syscall_is_fatal(number) ? (errno = EPERM, -1L) : syscall(number, __VA_ARGS__))
