/* What stackdump knows about the system calls that threads sleep in: one row for each. */
#pragma once

#include "arch/arch.h"

/* How src/diagnose reads its arguments. */
enum syscall_decoder {
    DECODE_NOTHING,
    DECODE_FUTEX,
    DECODE_DESCRIPTOR, /* the first argument is one */
    DECODE_PATH,
    DECODE_POLL,
    DECODE_SELECT,
    DECODE_EPOLL,
    DECODE_IO_URING,
    DECODE_SEMAPHORES,
    DECODE_MESSAGES,
    DECODE_SIGSUSPEND,
    DECODE_TIMEOUT,
    DECODE_SLEEP,
    DECODE_FLOCK,
    DECODE_FCNTL,
    DECODE_WAIT4,
    DECODE_WAITID,
    DECODE_VFORK,
    DECODE_RESTART,
    DECODER_COUNT,
};

enum syscall_flag {
    CALL_READS = 1 << 0,
    CALL_WRITES = 1 << 1,
    CALL_CONNECTS = 1 << 2,
    CALL_AWAITS_EVENTS = 1 << 3, /* it is how a thread waits for work */
    CALL_OPENS = 1 << 10,
    TIMEOUT_IN_MS = 1 << 4, /* an int, negative for none. Otherwise a pointer. */

    /* What a ptrace stop does to it. With none of these it may end half done. */
    RESUMES = 1 << 5,
    RESUMES_BY_RESTART = 1 << 6, /* by way of restart_syscall, if it has a timeout */
    RESUMES_ON_STREAMS = 1 << 7, /* on a pipe, or a socket without a timeout */
    RETRIABLE = 1 << 8,          /* EINTR means that it has done nothing */
    REPAIRABLE = 1 << 9,         /* and making it again loses nothing, unless it has a timeout */
};

struct syscall_info {
    const char *name;
    enum syscall_decoder decoder;
    unsigned flags;
    /* Which argument each is, counting from 1; or 0. */
    uint8_t size;
    uint8_t path;
    uint8_t timeout;
    uint8_t signal_mask;
    uint8_t message_flags;
};

/* Never NULL: a call that has no row gets an empty one. */
const struct syscall_info *syscall_info(const struct arch *arch, int number);
const struct syscall_info *syscall_info_named(const char *name);

static inline uint64_t syscall_argument(const struct syscall *call, unsigned position)
{
    return position ? call->argument[position - 1] : 0;
}

bool syscall_is_timed(const struct syscall_info *info, const struct syscall *call);
