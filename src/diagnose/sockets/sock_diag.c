#include "diagnose/sockets/sock_diag.h"

#include "base/clock.h"
#include "base/syscall_filter.h"
#include "target/namespace.h"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#define MAX_DUMP_TIME (500 * MILLISECOND)

static void open_netlink(void *diag)
{
    ((struct sock_diag *)diag)->netlink =
        (int)optional_syscall(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

void sock_diag_open(struct sock_diag *diag, const struct target *target, int64_t deadline)
{
    diag->deadline = deadline;
    diag->netlink = -1;
    if (!target)
        open_netlink(diag);
    else if (!run_in_namespace(target, "net", open_netlink, diag))
        diag->failure = "entering its network namespace needs CAP_SYS_ADMIN";
}

void sock_diag_ask(struct sock_diag *diag, const void *request, size_t size, bool dump,
                   void (*visit)(const struct nlmsghdr *, void *), void *argument)
{
    struct nlmsghdr header = {.nlmsg_len = NLMSG_LENGTH(size),
                              .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                              .nlmsg_flags = NLM_F_REQUEST | (dump ? NLM_F_DUMP : 0)};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)request, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    if (diag->netlink < 0 || sendmsg(diag->netlink, &message, 0) < 0) {
        diag->failure = diag->failure ?: "the kernel's sock_diag cannot be asked";
        return;
    }
    int64_t deadline = MIN(diag->deadline, clock_now() + MAX_DUMP_TIME);
    do {
        int left = (int)recv(diag->netlink, diag->reply, sizeof(diag->reply), MSG_DONTWAIT);
        const struct nlmsghdr *answer = (const void *)diag->reply;
        for (; left > 0 && NLMSG_OK(answer, (unsigned)left); answer = NLMSG_NEXT(answer, left)) {
            if (answer->nlmsg_type == SOCK_DIAG_BY_FAMILY) {
                visit(answer, argument);
                continue;
            }
            // Both kinds of end begin with an error number. One socket may simply be gone.
            if (dump && answer->nlmsg_len >= NLMSG_LENGTH(sizeof(int)) &&
                *(const int *)NLMSG_DATA(answer) < 0)
                diag->failure = *(const uint8_t *)request == AF_UNIX
                                    ? "the kernel's module unix_diag is not loaded"
                                    : "the kernel's module tcp_diag or udp_diag is not loaded";
            return;
        }
        if (!dump || left < 0)
            return;
    } while (!deadline_passed(deadline));
    diag->failure = "there are too many sockets to list in time";
    // The rest of the dump would pass for the answer to the next question.
    close(take_fd(&diag->netlink));
}
