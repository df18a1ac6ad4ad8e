#include "capture/syscall_rules.h"

#include "target/proc.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>

/* The kernel's own results, which only a tracer sees: ERESTARTSYS to ERESTART_RESTARTBLOCK. */
#define FIRST_RESTART_CODE 512
#define LAST_RESTART_CODE 516

/* Those with a timeout keep its end, not its length, across a stop. */
static const char *const resumed_calls[] = {
    "restart_syscall", "nanosleep",     "clock_nanosleep", "poll",   "futex_waitv", "futex_wait",
    "pause",           "rt_sigsuspend", "wait4",           "waitid", NULL,
};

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

/* A socket may have a timeout and a terminal a half-read line; these have neither. */
static bool is_pipe_or_event(const struct target *target, uint64_t fd)
{
    char link[32], name[32] = {0};
    snprintf(link, sizeof(link), "fd/%d", (int)fd);
    return readlinkat(target->memory_dir, link, name, sizeof(name) - 1) > 0 &&
           (starts_with(name, "pipe:") || starts_with(name, "anon_inode:"));
}

enum stop_effect effect_of_stop(const struct target *target, const struct syscall *call)
{
    const char *name = arch_syscall_name(target->arch, call->number);
    // A waiter for a priority-inheriting lock would stop lending its priority.
    if (same_string(name, "futex"))
        return is_plain_futex_wait(call) ? STOP_HARMLESS : STOP_DISTURBS;
    if (string_in(name, resumed_calls))
        return STOP_HARMLESS;
    // These resume with the time that was left, which adds the hold to the timeout.
    if (same_string(name, "select") || same_string(name, "pselect6"))
        return call->argument[4] ? STOP_RESTARTS : STOP_HARMLESS;
    if (same_string(name, "ppoll"))
        return call->argument[2] ? STOP_RESTARTS : STOP_HARMLESS;
    if (same_string(name, "read") || same_string(name, "readv"))
        return is_pipe_or_event(target, call->argument[0]) ? STOP_HARMLESS : STOP_DISTURBS;
    bool can_restart = !target->arch->recover_syscall;
    return can_restart && string_in(name, restartable_waits) ? STOP_RESTARTS : STOP_DISTURBS;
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

bool futex_may_have_owner(const struct syscall *call)
{
    return !is_plain_futex_wait(call) || (uint32_t)call->argument[2] != 0;
}
