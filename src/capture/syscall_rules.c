#include "capture/syscall_rules.h"

#include "target/proc.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>

/* The kernel's own results, which only a tracer sees: ERESTARTSYS to ERESTART_RESTARTBLOCK. */
#define FIRST_RESTART_CODE 512
#define LAST_RESTART_CODE 516

static const char *const resumed_calls[] = {
    "restart_syscall", "futex_waitv", "futex_wait", "pause", "wait4", "waitid", "select", NULL,
};

/* These keep the end of their timeout, but only by way of restart_syscall. */
static const char *const calls_that_restart[] = {"nanosleep", "clock_nanosleep", "poll", NULL};

static const char *const restartable_waits[] = {
    "epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait", "semop", "semtimedop",
    "accept",     "accept4",     NULL,
};

/* EINTR from these means that nothing was transferred. From close, say, it does not. */
static const char *const restartable_transfers[] = {
    "read",     "readv",        "recvfrom",      "recvmsg",        "recvmmsg", "write",   "writev",
    "sendto",   "sendmsg",      "sendmmsg",      "sendfile",       "splice",   "connect", "preadv2",
    "pwritev2", "io_getevents", "io_pgetevents", "io_uring_enter", NULL,
};

static bool is_call(const struct arch *arch, const struct syscall *call, const char *name)
{
    return same_string(arch_syscall_name(arch, call->number), name);
}

static unsigned futex_command(const struct syscall *call)
{
    return (unsigned)call->argument[1] & (unsigned)FUTEX_CMD_MASK;
}

static bool is_plain_futex_wait(const struct syscall *call)
{
    return futex_command(call) == FUTEX_WAIT || futex_command(call) == FUTEX_WAIT_BITSET;
}

/* With a timeout a socket's call fails with EINTR, and with a low-water mark it ends short. */
static bool socket_resumes(const struct target *target, struct socket_lender *lender, int fd)
{
    int least = 0;
    return socket_timeout_of(lender, target, fd, SO_RCVTIMEO) == SOCKET_UNTIMED &&
           socket_option_read(lender, target, fd, SO_RCVLOWAT, &least, sizeof(least)) && least == 1;
}

/* Whether a read of it waits only while it has got nothing. A terminal may have half a line. */
static bool read_resumes(const struct target *target, struct socket_lender *lender, uint64_t fd)
{
    char link[32], name[32] = {0};
    snprintf(link, sizeof(link), "fd/%d", (int)fd);
    if (readlinkat(target->memory_dir, link, name, sizeof(name) - 1) <= 0)
        return false;
    return starts_with(name, "pipe:") || starts_with(name, "anon_inode:") ||
           (starts_with(name, "socket:") && socket_resumes(target, lender, (int)fd));
}

static bool resumes(const struct target *target, struct socket_lender *lender,
                    const struct syscall *call, bool is_filtered)
{
    const char *name = arch_syscall_name(target->arch, call->number);
    const uint64_t *argument = call->argument;
    // A waiter for a priority-inheriting lock would stop lending its priority.
    if (same_string(name, "futex"))
        return is_plain_futex_wait(call) && !(argument[3] && is_filtered);
    if (string_in(name, calls_that_restart))
        return !is_filtered;
    // A call with a signal mask of its own puts back the old one before it is resumed.
    if (same_string(name, "pselect6"))
        return !argument[5];
    if (same_string(name, "ppoll"))
        return !argument[3];
    if (same_string(name, "recvfrom") || same_string(name, "recvmsg"))
        return !(argument[same_string(name, "recvmsg") ? 2 : 3] & MSG_WAITALL) &&
               read_resumes(target, lender, argument[0]);
    if (string_in(name, (const char *const[]){"read", "readv", "accept", "accept4", NULL}))
        return read_resumes(target, lender, argument[0]);
    return string_in(name, resumed_calls);
}

/* A timeout would begin again. */
static bool is_repairable(const struct arch *arch, const struct syscall *call)
{
    const uint64_t *argument = call->argument;
    if (!may_restart_after_eintr(arch, call))
        return false;
    if (is_call(arch, call, "rt_sigtimedwait"))
        return !argument[2];
    return (int)argument[3] < 0 && (is_call(arch, call, "epoll_wait") ||
                                    (is_call(arch, call, "epoll_pwait") && !argument[4]));
}

enum wake_effect effect_of_waking(const struct target *target, struct socket_lender *lender,
                                  const struct syscall *call, bool is_filtered)
{
    if (resumes(target, lender, call, is_filtered))
        return WAKE_UNNOTICED;
    return is_repairable(target->arch, call) ? WAKE_REPAIRABLE : WAKE_DISTURBS;
}

bool was_interrupted(int64_t syscall_result)
{
    return syscall_result == -EINTR ||
           (syscall_result <= -FIRST_RESTART_CODE && syscall_result >= -LAST_RESTART_CODE);
}

bool may_restart_after_eintr(const struct arch *arch, const struct syscall *call)
{
    const char *name = arch_syscall_name(arch, call->number);
    return !arch->recover_syscall &&
           (string_in(name, restartable_waits) || string_in(name, restartable_transfers));
}

void recover_syscall(const struct target *target, const struct syscall *seen, struct cpu_state *cpu)
{
    const struct arch *arch = target->arch;
    if (!arch->recover_syscall)
        return;
    uint8_t bytes[16];
    struct memory *memory = (struct memory *)&target->memory;
    struct span code = {cpu->registers.pc - arch->longest_call, .bytes = bytes};
    code.size = memory->read(memory, code.start, bytes, sizeof(bytes));
    arch->recover_syscall(code, cpu);
    if (cpu->syscall_result != -EINTR)
        return;
    // Good enough to show. To restart the call with it could act on another descriptor.
    if (seen && seen->number == cpu->syscall.number &&
        !memcmp(seen->argument + 1, cpu->syscall.argument + 1,
                sizeof(seen->argument) - sizeof(*seen->argument)))
        cpu->syscall.argument[0] = seen->argument[0];
    else
        cpu->syscall.number = NO_SYSCALL;
}

bool is_restart(const struct arch *arch, const struct syscall *call)
{
    return is_call(arch, call, "restart_syscall");
}

/* Four calls resume through restart_syscall, and their arguments are still in the registers. */
static const char *original_call(const char *wait_channel, const struct syscall *call)
{
    const uint64_t *argument = call->argument;
    // Negative clock IDs are CPU-time clocks.
    bool first_is_clock = argument[0] < 16 || (int64_t)argument[0] < 0 ||
                          (argument[0] <= UINT32_MAX && (int32_t)argument[0] < 0 && argument[2]);
    if (strstr(wait_channel, "futex"))
        return "futex";
    if (strstr(wait_channel, "poll"))
        return "poll";
    // The sleeping functions are hidden from wchan, which then names the system call entry.
    if (strstr(wait_channel, "sleep") || strstr(wait_channel, "call"))
        return first_is_clock ? "clock_nanosleep" : "nanosleep";
    // Without kernel symbols, only what the arguments prove. poll's timeout is an int.
    if (first_is_clock && (argument[0] || argument[2] > UINT32_MAX))
        return "clock_nanosleep";
    return NULL;
}

void resolve_restart(const struct target *target, pid_t tid, struct syscall *call)
{
    if (!is_restart(target->arch, call))
        return;
    char wait_channel[128];
    proc_read_short(target->task_dir, tid, "wchan", wait_channel, sizeof(wait_channel));
    const char *name = original_call(wait_channel, call);
    if (name && arch_syscall_number(target->arch, name) != NO_SYSCALL)
        call->number = arch_syscall_number(target->arch, name);
}

bool futex_window(const struct arch *arch, const struct syscall *call, struct address_range *window)
{
    uint64_t word = call->argument[0];
    if (!is_call(arch, call, "futex") || word < FUTEX_WINDOW_BEFORE)
        return false;
    *window = (struct address_range){word - FUTEX_WINDOW_BEFORE, word + FUTEX_WINDOW_AFTER};
    return true;
}
