/*
 * Runs $PROGRAM with our arguments, as on a kernel or in a container that refuses the system calls
 * named in $REFUSE.
 */
#include "target.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static const struct {
    const char *name;
    unsigned number, error;
    unsigned request;    /* or 0 for any */
    unsigned request_at; /* which argument has it */
} calls[] = {
    {"maps_query", SYS_ioctl, ENOTTY, 0xc0686611, 1},
    {"perf_event_open", SYS_perf_event_open, EPERM},
    {"bpf", SYS_bpf, EPERM},
    {"close_range", SYS_close_range, ENOSYS},
    {"netlink", SYS_socket, EAFNOSUPPORT, AF_NETLINK, 0},
    {"openat2", SYS_openat2, ENOSYS},
    {"pidfd_getfd", SYS_pidfd_getfd, ENOSYS},
    {"pidfd_open", SYS_pidfd_open, ENOSYS},
    {"process_vm_readv", SYS_process_vm_readv, EPERM},
    {"ptrace", SYS_ptrace, EPERM, PTRACE_SEIZE, 0}, // LeakSanitizer needs the other requests.
};

static void refuse(unsigned number, unsigned error, unsigned request, unsigned request_at)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + request_at * sizeof(__u64)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, request != 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char **argv)
{
    char *program = getenv("PROGRAM"), *refused = getenv("REFUSE");
    CHECK(argc > 0 && program && refused && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    for (size_t i = 0; refused && i < sizeof(calls) / sizeof(calls[0]); i++)
        if (strstr(refused, calls[i].name))
            refuse(calls[i].number, calls[i].error, calls[i].request, calls[i].request_at);
    argv[0] = program;
    CHECK(program && execv(program, argv) == 0);
}
