#include "target/refusal.h"

#include "base/file.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool have_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective >> capability & 1);
}

static long yama_scope(void)
{
    char text[16];
    file_read_short(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", text, sizeof(text));
    return strtol(text, NULL, 10);
}

/* The files of a process that is not dumpable belong to root, whoever runs it. */
static bool is_dumpable(int proc_dir, const struct proc_status *status)
{
    struct stat mem;
    return fstatat(proc_dir, "mem", &mem, 0) < 0 || mem.st_uid == status->effective_uid;
}

struct error *explain_refusal(int proc_dir, const struct proc_status *status)
{
    pid_t pid = status->tgid;
    long scope = yama_scope();
    if (scope >= 3)
        return error_new(ERROR_FAILED,
                         "Yama forbids all tracing (kernel.yama.ptrace_scope is 3), so process %d "
                         "cannot be read; only a reboot with a lower setting undoes that",
                         pid);
    if (!have_capability(CAP_SYS_PTRACE)) {
        if (geteuid() == 0)
            return error_new(ERROR_FAILED,
                             "reading process %d needs CAP_SYS_PTRACE, which this root user lacks; "
                             "in a container, add it (docker run --cap-add SYS_PTRACE)",
                             pid);
        if (status->real_uid != geteuid() || status->effective_uid != geteuid())
            return error_new(
                ERROR_FAILED,
                "process %d belongs to another user (uid %u); run stackdump as that "
                "user or with sudo",
                pid, status->real_uid != geteuid() ? status->real_uid : status->effective_uid);
        if (!is_dumpable(proc_dir, status))
            return error_new(ERROR_FAILED,
                             "process %d is not dumpable (it changed its user, or cleared "
                             "PR_SET_DUMPABLE); run stackdump with sudo",
                             pid);
        if (scope > 0)
            return error_new(ERROR_FAILED,
                             "Yama forbids reading process %d (kernel.yama.ptrace_scope is %ld); "
                             "run stackdump with sudo%s",
                             pid, scope,
                             scope == 1 ? ", or start the program with `stackdump run`" : "");
    }
    struct stat mem;
    if (fstatat(proc_dir, "mem", &mem, 0) == 0 && mem.st_uid != geteuid() &&
        !have_capability(CAP_DAC_READ_SEARCH) && !have_capability(CAP_DAC_OVERRIDE))
        return error_new(ERROR_FAILED,
                         "the files of process %d in /proc belong to uid %u, so reading them needs "
                         "CAP_DAC_READ_SEARCH as well as CAP_SYS_PTRACE; add it (docker run "
                         "--cap-add DAC_READ_SEARCH), or run stackdump as that user",
                         pid, mem.st_uid);
    return error_new(ERROR_FAILED,
                     "may not read process %d: it has other groups or more capabilities, or a "
                     "security module or user namespace forbids it; run stackdump as root on the "
                     "host, and see the audit log",
                     pid);
}
