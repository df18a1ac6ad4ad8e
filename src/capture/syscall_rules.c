#include "capture/syscall_rules.h"

#include "arch/syscalls.h"
#include "target/proc.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>

/* The kernel's own results, which only a tracer sees: ERESTARTSYS to ERESTART_RESTARTBLOCK. */
#define FIRST_RESTART_CODE 512
#define LAST_RESTART_CODE 516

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
    const struct syscall_info *info = syscall_info(target->arch, call->number);
    // A waiter for a priority-inheriting lock would stop lending its priority.
    if (info->decoder == DECODE_FUTEX)
        return is_plain_futex_wait(call) && !(is_filtered && syscall_is_timed(info, call));
    if (info->flags & RESUMES_BY_RESTART)
        return !is_filtered;
    if (info->flags & RESUMES_ON_STREAMS)
        return !(syscall_argument(call, info->message_flags) & MSG_WAITALL) &&
               read_resumes(target, lender, call->argument[0]);
    // A call with a signal mask of its own puts back the old one before it is resumed.
    return info->flags & RESUMES && !syscall_argument(call, info->signal_mask);
}

/* A timeout would begin again. */
static bool is_repairable(const struct arch *arch, const struct syscall *call)
{
    const struct syscall_info *info = syscall_info(arch, call->number);
    return may_restart_after_eintr(arch, call) && info->flags & REPAIRABLE &&
           !syscall_is_timed(info, call) && !syscall_argument(call, info->signal_mask);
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
    return !arch->recover_syscall && syscall_info(arch, call->number)->flags & RETRIABLE;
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
    return syscall_info(arch, call->number)->decoder == DECODE_RESTART;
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
    // In a core or without kernel symbols, only what the arguments prove.
    if ((argument[1] & ~(uint64_t)(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)) ==
            FUTEX_WAIT_BITSET &&
        argument[3] && (uint32_t)argument[5] == FUTEX_BITSET_MATCH_ANY)
        return "futex";
    // poll's timeout is an int.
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
    if (syscall_info(arch, call->number)->decoder != DECODE_FUTEX || word < FUTEX_WINDOW_BEFORE)
        return false;
    *window = (struct address_range){word - FUTEX_WINDOW_BEFORE, word + FUTEX_WINDOW_AFTER};
    return true;
}
