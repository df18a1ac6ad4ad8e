#include "capture/tracee.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/syscall_rules.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* Restart unless a signal handler runs, in which case the program was due its EINTR anyway. */
#define ERESTARTNOHAND 514
/* Go on through restart_syscall. */
#define ERESTART_RESTARTBLOCK 516
/* A thread on another CPU stops within this, sooner than we could be woken. */
#define SPIN_TIME (30 * MICROSECOND)
/* One that has not stopped after this may be unable to. */
#define OVERDUE_TIME (2 * MILLISECOND)

void tracee_mark_ended(struct tracee *tracee)
{
    // A leader that has exited stays listed while its other threads live.
    tracee->thread->capture = tracee->is_leader ? CAPTURE_NO_STACK : CAPTURE_ENDED;
    tracee->thread->state = THREAD_ZOMBIE;
    tracee->thread->syscall.number = NO_SYSCALL;
    tracee->thread->consistent = true;
    tracee->role = ROLE_NONE;
    tracee->hold = HOLD_NONE;
}

void tracee_forget_reading(struct tracee *tracee)
{
    struct thread *thread = tracee->thread;
    thread->capture = CAPTURE_RUNNING;
    thread->state = THREAD_RUNNING;
    thread->syscall.number = NO_SYSCALL;
    thread->stack = (struct span){0};
    thread->consistent = thread->has_asleep = thread->stands_still = false;
    memset(thread->marks, 0, sizeof(thread->marks));
    tracee->seen = (struct proc_syscall){.running = true, .syscall.number = NO_SYSCALL};
    tracee->role = ROLE_RUNNING;
}

bool tracee_read_state(struct tracee *tracee, const struct target *target)
{
    struct thread *thread = tracee->thread;
    struct proc_stat stat;
    // An exiting thread has left its stack for good.
    if (!proc_read_stat(target->task_dir, thread->tid, &stat) ||
        proc_thread_state(stat.state) == THREAD_ZOMBIE || (stat.flags & PROC_FLAG_EXITING)) {
        tracee_mark_ended(tracee);
        return false;
    }
    memcpy(thread->name, stat.name, sizeof(thread->name));
    thread->state = proc_thread_state(stat.state);
    thread->blocked_signals = stat.blocked_signals;
    // Older kernels have other uses for both flags, such as for a virtual CPU's thread.
    thread->kernel_worker = stat.flags & (PROC_FLAG_IO_WORKER | PROC_FLAG_USER_WORKER) &&
                            string_matches(stat.name, LIST("iou-*", "vhost-*", "kvm-*"));
    tracee->cpu = stat.cpu;
    tracee->runs_a_guest = stat.guest_ticks;
    tracee->is_real_time =
        stat.policy == SCHED_FIFO || stat.policy == SCHED_RR || stat.policy == SCHED_DEADLINE;
    if (thread->kernel_worker) {
        thread->capture = CAPTURE_NO_STACK;
        thread->consistent = true;
        tracee->role = ROLE_NONE;
    }
    return !thread->kernel_worker;
}

bool tracee_look(struct tracee *tracee, const struct target *target)
{
    pid_t tid = tracee->thread->tid;
    tracee->last_run = 0;
    proc_read_counters(target->task_dir, tid, &tracee->counters);
    bool was_read = proc_read_syscall(target->task_dir, tid, &tracee->seen);
    if (was_read && tracee->seen.running)
        return true;
    // Without a pc it is dying, or the kernel has no such file.
    bool lives = tracee_read_state(tracee, target);
    if (!was_read || !tracee->seen.pc || tracee->thread->state == THREAD_RUNNING)
        tracee->seen = (struct proc_syscall){.running = true, .syscall.number = NO_SYSCALL};
    return lives;
}

void tracee_take_view(struct tracee *tracee, const struct kernel_thread *view,
                      const struct arch *arch)
{
    struct thread *thread = tracee->thread;
    struct cpu_state cpu = kernel_thread_registers(view, arch);
    memcpy(thread->name, view->name, sizeof(view->name));
    thread->state = THREAD_SLEEPING;
    thread->blocked_signals = view->blocked_signals;
    thread->registers = cpu.registers;
    thread->thread_pointer = cpu.thread_pointer;
    tracee->counters = (struct thread_counters){true, view->cpu_ns, view->arrivals};
    tracee->seen =
        (struct proc_syscall){false, cpu.syscall, cpu.registers.value[arch->sp], cpu.registers.pc};
    tracee->cpu = view->cpu;
    tracee->last_run = MAX(view->last_run, 1);
}

bool has_not_run(const struct target *target, pid_t tid, struct thread_counters since)
{
    struct proc_syscall call;
    struct thread_counters now;
    // schedstat counts arrivals on a CPU. Its stand-in counts departures, and so would miss a
    // thread that has woken and still runs.
    if (!since.cpu_ns && (!proc_read_syscall(target->task_dir, tid, &call) || call.running))
        return false;
    return proc_read_counters(target->task_dir, tid, &now) && now.switches == since.switches &&
           now.cpu_ns == since.cpu_ns;
}

void tracee_interrupt(struct tracee *tracee)
{
    ptrace(PTRACE_INTERRUPT, tracee->thread->tid, NULL, NULL);
    tracee->held_since = clock_now();
    tracee->hold = HOLD_REQUESTED;
}

/* Before Linux 4.7 waitid cannot see threads. Only a stopped tracee answers ptrace. */
static void peek_by_polling(pid_t tid, siginfo_t *event)
{
    siginfo_t stop;
    char path[32], text[512];
    struct proc_stat stat;
    snprintf(path, sizeof(path), "/proc/%d/stat", tid);
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) == 0) {
        event->si_pid = tid;
        event->si_code = CLD_TRAPPED;
        event->si_status = stop.si_code >> 8 == PTRACE_EVENT_STOP ? stop.si_code : stop.si_signo;
    } else if (file_read_short(AT_FDCWD, path, text, sizeof(text)) <= 0 ||
               (proc_parse_stat(text, &stat) && proc_thread_state(stat.state) == THREAD_ZOMBIE)) {
        event->si_pid = tid;
        event->si_code = CLD_EXITED;
    }
}

/* A consumed stop forgets its signal if the tracer dies, so only peek. */
static int peek(pid_t tid, int flags, siginfo_t *event)
{
    event->si_pid = 0;
    int result = waitid(P_PID, (id_t)tid, event, WSTOPPED | WEXITED | WNOWAIT | __WALL | flags);
    // gVisor takes the stop for a death by a signal that does not exist.
    bool is_garbled =
        result == 0 && event->si_pid && event->si_code == CLD_KILLED && event->si_status >= NSIG;
    if (!is_garbled && (result == 0 || errno != EINVAL))
        return result;
    event->si_pid = 0;
    if (!(flags & WNOHANG))
        clock_sleep(SPIN_TIME);
    peek_by_polling(tid, event);
    return 0;
}

static bool is_death(const siginfo_t *event)
{
    return event->si_pid && event->si_code != CLD_TRAPPED && event->si_code != CLD_STOPPED;
}

void tracee_reap_if_dead(const struct tracee *tracee)
{
    // A leader is left to its real parent, which may be our own process.
    siginfo_t event;
    if (tracee->hold != HOLD_NONE && !tracee->is_leader &&
        peek(tracee->thread->tid, WNOHANG, &event) == 0 && is_death(&event))
        waitpid(tracee->thread->tid, NULL, WNOHANG | __WALL);
}

static bool is_stop_signal(int number)
{
    return number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* Whether the stop would be noticed unless the call is made again from its beginning. */
static bool needs_restart(const struct tracee *tracee, const struct target *target,
                          const struct cpu_state *cpu)
{
    if (cpu->syscall_result == -EINTR)
        return may_restart_after_eintr(target->arch, &cpu->syscall);
    // A seccomp filter may forbid restart_syscall. A sleep that has only now begun loses nothing.
    struct proc_status status;
    return cpu->syscall_result == -ERESTART_RESTARTBLOCK && tracee->seen.running &&
           cpu->syscall.number != NO_SYSCALL && !target->arch->recover_syscall &&
           proc_read_status(target->task_dir, tracee->thread->tid, &status) &&
           status.seccomp_filters;
}

static bool read_stopped(struct tracee *tracee, const struct target *target, int status)
{
    const struct arch *arch = target->arch;
    struct thread *thread = tracee->thread;
    int signal_number = status & 0xff;
    tracee->hold = HOLD_STOPPED;
    tracee->pending_signal = status >> 8 == PTRACE_EVENT_STOP ? 0 : signal_number;

    uint64_t regset[64];
    struct iovec buffer = {regset, sizeof(regset)};
    struct cpu_state cpu;
    if (ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS, &buffer) < 0 ||
        !arch->decode_cpu_state(regset, buffer.iov_len, &cpu))
        return false;

    recover_syscall(target, tracee->seen.running ? NULL : &tracee->seen.syscall, &cpu);
    if (arch->thread_pointer_regset)
        ptrace(PTRACE_GETREGSET, thread->tid, (long)arch->thread_pointer_regset,
               &(struct iovec){&cpu.thread_pointer, sizeof(cpu.thread_pointer)});

    // The only write to the target. After job control's stop, the EINTR is not of our making.
    if (!is_stop_signal(signal_number) && needs_restart(tracee, target, &cpu)) {
        memcpy((char *)regset + arch->syscall_result_offset, &(int64_t){-ERESTARTNOHAND},
               arch->word_size);
        ptrace(PTRACE_SETREGSET, thread->tid, NT_PRSTATUS, &buffer);
    }

    if (!was_interrupted(cpu.syscall_result))
        cpu.syscall.number = NO_SYSCALL;
    else if (is_restart(arch, &cpu.syscall) && thread->syscall.number != NO_SYSCALL &&
             !memcmp(cpu.syscall.argument, thread->syscall.argument, sizeof(cpu.syscall.argument)))
        cpu.syscall.number = thread->syscall.number;
    if (is_stop_signal(signal_number) && !tracee->pending_signal)
        thread->state = THREAD_STOPPED;
    else
        thread->state = cpu.syscall.number == NO_SYSCALL ? THREAD_RUNNING : THREAD_SLEEPING;
    thread->registers = cpu.registers;
    thread->thread_pointer = cpu.thread_pointer;
    thread->syscall = cpu.syscall;
    thread->capture = CAPTURE_STOPPED;
    tracee->was_in_own_code = thread->state == THREAD_RUNNING;
    return true;
}

bool tracee_await_stop(struct tracee *tracee, const struct target *target, int64_t deadline)
{
    for (int flags = WNOHANG; tracee->hold == HOLD_REQUESTED;) {
        siginfo_t event;
        int result = peek(tracee->thread->tid, flags, &event);
        if ((result < 0 && errno != EINTR) || (result == 0 && is_death(&event))) {
            tracee_reap_if_dead(tracee);
            tracee_mark_ended(tracee);
            return false;
        }
        if (result == 0 && event.si_pid)
            return read_stopped(tracee, target, event.si_status);

        // The tracer's tick ends a blocking wait. An exiting leader never reports.
        int64_t now = clock_now();
        if ((result < 0 || now - tracee->held_since > OVERDUE_TIME) &&
            (!tracee_read_state(tracee, target) || tracee->thread->state == THREAD_UNINTERRUPTIBLE))
            return false;
        if (now >= deadline)
            return false;
        flags = now - tracee->held_since < SPIN_TIME ? WNOHANG : 0;
    }
    return tracee->hold == HOLD_STOPPED;
}

int64_t tracee_release(struct tracee *tracee, const struct target *target)
{
    if (tracee->hold == HOLD_REQUESTED) {
        // It may have stopped after we gave up on it. Its registers are of no use now, but it may
        // need its call restarted.
        struct thread reported = *tracee->thread;
        tracee_await_stop(tracee, target, 0);
        *tracee->thread = reported;
    }
    if (tracee->hold != HOLD_STOPPED)
        return 0;
    // The thread may take our CPU at once, so the clock is read first.
    int64_t held = clock_now() - tracee->held_since;
    if (ptrace(PTRACE_DETACH, tracee->thread->tid, NULL, (long)tracee->pending_signal) < 0)
        tracee_reap_if_dead(tracee);
    tracee->hold = HOLD_NONE;
    return held;
}
