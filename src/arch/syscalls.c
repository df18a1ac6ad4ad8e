#include "arch/syscalls.h"

#include "base/text.h"

#define CACHED_NUMBERS 512
#define EVENT_WAIT (CALL_AWAITS_EVENTS | RETRIABLE)
#define STREAM_READ (CALL_READS | RESUMES_ON_STREAMS | RETRIABLE)

static const struct syscall_info rows[] = {
    {"futex", DECODE_FUTEX, RESUMES_BY_RESTART, .timeout = 4},
    {"futex_wait", DECODE_TIMEOUT, RESUMES, .timeout = 5},
    {"futex_waitv", DECODE_TIMEOUT, RESUMES, .timeout = 4},
    {"restart_syscall", DECODE_RESTART, RESUMES},
    {"nanosleep", DECODE_SLEEP, RESUMES_BY_RESTART, .timeout = 1},
    {"clock_nanosleep", DECODE_SLEEP, RESUMES_BY_RESTART, .timeout = 3},
    {"pause", DECODE_TIMEOUT, RESUMES},
    {"rt_sigsuspend", DECODE_SIGSUSPEND, CALL_AWAITS_EVENTS},
    {"rt_sigtimedwait", DECODE_TIMEOUT, EVENT_WAIT | REPAIRABLE, .timeout = 3},

    {"poll", DECODE_POLL, RESUMES_BY_RESTART | TIMEOUT_IN_MS, .timeout = 3},
    {"ppoll", DECODE_POLL, RESUMES, .timeout = 3, .signal_mask = 4},
    {"_newselect", DECODE_SELECT, RESUMES, .timeout = 5},
    {"select", DECODE_SELECT, RESUMES, .timeout = 5},
    {"pselect6", DECODE_SELECT, RESUMES, .timeout = 5, .signal_mask = 6},
    {"epoll_wait", DECODE_EPOLL, EVENT_WAIT | REPAIRABLE | TIMEOUT_IN_MS, .timeout = 4},
    {"epoll_pwait", DECODE_EPOLL, EVENT_WAIT | REPAIRABLE | TIMEOUT_IN_MS, .timeout = 4,
     .signal_mask = 5},
    {"epoll_pwait2", DECODE_EPOLL, EVENT_WAIT, .timeout = 4, .signal_mask = 5},
    {"io_getevents", DECODE_TIMEOUT, EVENT_WAIT, .timeout = 5},
    {"io_pgetevents", DECODE_TIMEOUT, EVENT_WAIT, .timeout = 5, .signal_mask = 6},
    {"io_uring_enter", DECODE_IO_URING, EVENT_WAIT},

    {"read", DECODE_DESCRIPTOR, STREAM_READ, .size = 3},
    {"readv", DECODE_DESCRIPTOR, STREAM_READ},
    {"recvfrom", DECODE_DESCRIPTOR, STREAM_READ, .size = 3, .message_flags = 4},
    {"recvmsg", DECODE_DESCRIPTOR, STREAM_READ, .message_flags = 3},
    {"pread64", DECODE_DESCRIPTOR, CALL_READS, .size = 3},
    {"preadv2", DECODE_DESCRIPTOR, CALL_READS | RETRIABLE},
    {"recvmmsg", DECODE_DESCRIPTOR, RETRIABLE},
    {"write", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE, .size = 3},
    {"writev", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE},
    {"pwrite64", DECODE_DESCRIPTOR, CALL_WRITES, .size = 3},
    {"pwritev2", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE},
    {"sendto", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE, .size = 3},
    {"sendmsg", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE},
    {"sendmmsg", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE},
    {"sendfile", DECODE_DESCRIPTOR, CALL_WRITES | RETRIABLE},
    {"splice", DECODE_NOTHING, RETRIABLE},
    {"accept", DECODE_DESCRIPTOR, EVENT_WAIT | RESUMES_ON_STREAMS},
    {"accept4", DECODE_DESCRIPTOR, EVENT_WAIT | RESUMES_ON_STREAMS},
    {"connect", DECODE_DESCRIPTOR, CALL_CONNECTS | RETRIABLE},
    {"ioctl", DECODE_DESCRIPTOR},
    {"fsync", DECODE_DESCRIPTOR},
    {"fdatasync", DECODE_DESCRIPTOR},
    {"fallocate", DECODE_DESCRIPTOR},
    {"ftruncate", DECODE_DESCRIPTOR},
    {"getdents64", DECODE_DESCRIPTOR},
    {"fstat", DECODE_DESCRIPTOR},
    {"fstatfs", DECODE_DESCRIPTOR},
    {"flock", DECODE_FLOCK},
    {"fcntl", DECODE_FCNTL},

    {"open", DECODE_PATH, CALL_OPENS, .path = 1},
    {"openat", DECODE_PATH, CALL_OPENS, .path = 2},
    {"openat2", DECODE_PATH, CALL_OPENS, .path = 2},
    {"stat", DECODE_PATH, .path = 1},
    {"newfstatat", DECODE_PATH, .path = 2},
    {"statx", DECODE_PATH, .path = 2},
    {"statfs", DECODE_PATH, .path = 1},
    {"creat", DECODE_PATH, CALL_OPENS, .path = 1},
    {"lstat", DECODE_PATH, .path = 1},
    {"access", DECODE_PATH, .path = 1},
    {"readlink", DECODE_PATH, .path = 1},
    {"chdir", DECODE_PATH, .path = 1},
    {"mkdir", DECODE_PATH, .path = 1},
    {"rmdir", DECODE_PATH, .path = 1},
    {"unlink", DECODE_PATH, .path = 1},
    {"rename", DECODE_PATH, .path = 1},
    {"truncate", DECODE_PATH, .path = 1},
    {"execve", DECODE_PATH, .path = 1},
    {"getxattr", DECODE_PATH, .path = 1},
    {"lgetxattr", DECODE_PATH, .path = 1},
    {"faccessat", DECODE_PATH, .path = 2},
    {"faccessat2", DECODE_PATH, .path = 2},
    {"readlinkat", DECODE_PATH, .path = 2},
    {"mkdirat", DECODE_PATH, .path = 2},
    {"unlinkat", DECODE_PATH, .path = 2},
    {"renameat", DECODE_PATH, .path = 2},
    {"renameat2", DECODE_PATH, .path = 2},

    {"semop", DECODE_SEMAPHORES, RETRIABLE},
    {"semtimedop", DECODE_SEMAPHORES, RETRIABLE, .timeout = 4},
    {"msgrcv", DECODE_MESSAGES, CALL_READS},
    {"msgsnd", DECODE_MESSAGES, CALL_WRITES},
    {"mq_timedreceive", DECODE_TIMEOUT, .timeout = 5},
    {"mq_timedsend", DECODE_TIMEOUT, .timeout = 5},

    {"waitpid", DECODE_WAIT4, RESUMES},
    {"wait4", DECODE_WAIT4, RESUMES},
    {"waitid", DECODE_WAITID, RESUMES},
    {"vfork", DECODE_VFORK},
    {"clone", DECODE_VFORK},
    {"clone3", DECODE_VFORK},
};

const struct syscall_info *syscall_info_named(const char *name)
{
    static const struct syscall_info empty;
    // A 32-bit program has second versions of calls, for times beyond 2038.
    for (size_t i = 0; name && i < ARRAY_SIZE(rows); i++)
        if (starts_with(name, rows[i].name) &&
            string_in(name + strlen(rows[i].name), LIST("", "_time64")))
            return &rows[i];
    return &empty;
}

const struct syscall_info *syscall_info(const struct arch *arch, int number)
{
    static struct {
        const struct arch *arch;
        const struct syscall_info *info;
    } cache[CACHED_NUMBERS];
    if (number < 0 || number >= CACHED_NUMBERS)
        return syscall_info_named(NULL);
    if (cache[number].arch != arch)
        cache[number].info = syscall_info_named(arch_syscall_name(arch, number));
    cache[number].arch = arch;
    return cache[number].info;
}

bool syscall_is_timed(const struct syscall_info *info, const struct syscall *call)
{
    uint64_t timeout = syscall_argument(call, info->timeout);
    return info->flags & TIMEOUT_IN_MS ? (int)timeout >= 0 : timeout != 0;
}
