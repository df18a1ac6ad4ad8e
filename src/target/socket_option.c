#include "target/socket_option.h"

#include "base/file.h"
#include "base/syscall_filter.h"

#include <fcntl.h>

/* Whoever receives a socket stamps it with their own traffic class, under cgroup v1. */
static bool borrowing_is_harmless(const struct target *target)
{
    static const char *const controllers[] = {"net_cls", "net_prio"};
    AUTO_TEXT struct text theirs = {0};
    AUTO_TEXT struct text ours = {0};
    if (!file_read(target->memory_dir, "cgroup", MIB, &theirs) ||
        !file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &ours))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
        const char *their_line = strstr(text_string(&theirs), controllers[i]);
        const char *our_line = strstr(text_string(&ours), controllers[i]);
        if (their_line &&
            (!our_line || strncmp(their_line, our_line, strcspn(their_line, "\n") + 1) != 0))
            return false;
    }
    return true;
}

bool socket_option_read(struct socket_lender *lender, const struct target *target, int fd,
                        int option, void *value, socklen_t size)
{
    if (!lender->asked)
        lender->pidfd = borrowing_is_harmless(target)
                            ? (int)optional_syscall(SYS_pidfd_open, target->identity.pid, 0)
                            : -1;
    lender->asked = true;
    AUTO_CLOSE int copy = (int)optional_syscall(SYS_pidfd_getfd, lender->pidfd, fd, 0);
    return copy >= 0 && getsockopt(copy, SOL_SOCKET, option, value, &size) == 0;
}

enum socket_timeout socket_timeout_of(struct socket_lender *lender, const struct target *target,
                                      int fd, int option)
{
    struct timeval timeout;
    if (!socket_option_read(lender, target, fd, option, &timeout, sizeof(timeout)))
        return SOCKET_TIMEOUT_UNKNOWN;
    return timeout.tv_sec || timeout.tv_usec ? SOCKET_TIMED : SOCKET_UNTIMED;
}

void socket_lender_close(struct socket_lender *lender)
{
    if (lender->asked)
        cleanup_close(&lender->pidfd);
}
