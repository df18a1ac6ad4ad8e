#include "diagnose/thread_watch.h"

#include "base/clock.h"
#include "diagnose/open_file.h"
#include "target/freezer.h"
#include "target/proc.h"

#include <stdio.h>

/* On a loaded machine a thread can wait long for a CPU, but it needs little to sleep again. */
#define MAX_SETTLE_TIME (2 * SECOND)
#define MAX_SETTLE_CPU (2 * MILLISECOND)

/* The number is no test, since a stop turns a call with a timeout into restart_syscall. */
static bool is_in_place(int proc, const struct thread_watch *watched,
                        const struct proc_syscall *call)
{
    const struct waiter *waiter = watched->waiter;
    if (waiter)
        return call->syscall.number != NO_SYSCALL && call->sp == waiter->sp &&
               !memcmp(call->syscall.argument, waiter->syscall.argument, 2 * sizeof(uint64_t));
    if (watched->handler_sp)
        return call->sp == watched->handler_sp;
    struct proc_stat stat;
    return proc_read_stat(proc, watched->tid, &stat) && strchr("DTt", stat.state);
}

/* Another user's holder does not show its system call, but does show its state. */
static bool read_call(int proc, const struct thread_watch *watched, struct proc_syscall *call)
{
    struct proc_stat stat;
    const struct waiter *waiter = watched->waiter;
    if ((waiter || watched->handler_sp) && proc_read_syscall(proc, watched->tid, call)) {
        if (waiter && waiter->hides_call && call->syscall.number == NO_SYSCALL)
            call->syscall = waiter->syscall;
        return true;
    }
    if (((waiter || watched->handler_sp) && !proc_hides_syscalls(proc, watched->tid)) ||
        !proc_read_stat(proc, watched->tid, &stat))
        return false;
    *call = (struct proc_syscall){.running = stat.state == 'R', .sp = watched->handler_sp};
    // Where no call is shown, the threads were read in one stop, and sleeping on has to do.
    if (waiter)
        *call = (struct proc_syscall){call->running, waiter->syscall, waiter->sp};
    return true;
}

static bool await_sleep(int proc, const struct thread_watch *watched, int64_t deadline,
                        struct proc_syscall *call)
{
    uint64_t first_cpu = UINT64_MAX;
    for (int64_t pause = 100 * MICROSECOND;; pause = MIN(2 * pause, 10 * MILLISECOND)) {
        struct thread_counters counters;
        if (!read_call(proc, watched, call))
            return false;
        if (!call->running)
            return true;
        if (!proc_read_counters(proc, watched->tid, &counters))
            return false;
        first_cpu = MIN(first_cpu, counters.cpu_ns);
        if (counters.cpu_ns - first_cpu > MAX_SETTLE_CPU || deadline_passed(deadline) ||
            (watched->waiter && !thread_watch_evidence_holds(proc, watched)))
            return false;
        clock_sleep(pause);
    }
}

bool thread_watch_settle(int proc, struct thread_watch *watched, int64_t deadline)
{
    if (watched->wait && !watched->waiter)
        return true;
    struct proc_syscall call;
    bool sleeps = await_sleep(proc, watched, MIN(deadline, clock_now() + MAX_SETTLE_TIME), &call);
    return proc_read_counters(proc, watched->tid, &watched->counters) && sleeps &&
           is_in_place(proc, watched, &call);
}

/* The other arguments are no test, since a write that a stop has cut short goes on with the rest.
 */
bool thread_watch_finds_in_call(int proc, pid_t tid, const struct waiter *waiter, int64_t deadline)
{
    struct proc_syscall call;
    return await_sleep(proc, &(struct thread_watch){tid, 0, waiter->wait, waiter}, deadline,
                       &call) &&
           call.syscall.number != NO_SYSCALL && call.sp == waiter->sp &&
           call.syscall.argument[0] == waiter->syscall.argument[0];
}

bool thread_watch_has_run(int proc, const struct thread_watch *watched)
{
    if (watched->wait && !watched->waiter)
        return !thread_watch_evidence_holds(proc, watched);
    // In this order, since the counters miss a thread that has been woken and has no CPU yet.
    struct proc_syscall call;
    struct thread_counters counters;
    return !read_call(proc, watched, &call) || call.running || !is_in_place(proc, watched, &call) ||
           !proc_read_counters(proc, watched->tid, &counters) ||
           counters.switches != watched->counters.switches;
}

bool thread_watch_is_halted(int proc, const struct thread_watch *watched)
{
    struct proc_stat stat;
    return (proc_read_stat(proc, watched->tid, &stat) &&
            proc_thread_state(stat.state) == THREAD_STOPPED) ||
           is_frozen(proc, watched->tid);
}

bool thread_watch_may_be_in_handler(int proc, const struct thread_watch *watched)
{
    struct proc_status status;
    return proc_read_status(proc, watched->tid, &status) &&
           (status.blocked_signals & status.caught_signals);
}

bool thread_watch_had_its_chance(int proc, const struct thread_watch *watched)
{
    enum { ENOUGH_TURNS = 5 };
    struct proc_syscall call;
    struct thread_counters now;
    if (!read_call(proc, watched, &call) || !proc_read_counters(proc, watched->tid, &now))
        return false;
    return now.cpu_ns - watched->counters.cpu_ns > 2 * MAX_SETTLE_CPU ||
           now.switches - watched->counters.switches >= ENOUGH_TURNS ||
           call.sp == watched->handler_sp;
}

static bool is_same_file(int proc, pid_t tid, const struct need *need)
{
    char link[48];
    struct open_file file;
    snprintf(link, sizeof(link), "%d/fd/%d", tid, need->fd);
    if (!open_file_read(proc, link, &file))
        return false;
    open_file_identify(proc, link, &file);
    if (need->kind == NEED_PTY_MASTER)
        return file.kind == OPEN_TERMINAL;
    return need->kind == NEED_SOCKET_PEER ? file.kind == OPEN_SOCKET : file.inode == need->inode;
}

bool thread_watch_evidence_holds(int proc, const struct thread_watch *watched)
{
    const struct waiter *waiter = watched->waiter;
    for (size_t i = 0; waiter && i < waiter->need_count; i++) {
        if (waiter->needs[i].fd >= 0 && waiter->needs[i].fd != NO_OWN_FD &&
            !is_same_file(proc, watched->tid, &waiter->needs[i]))
            return false;
    }
    const struct evidence *evidence = watched->wait ? &watched->wait->evidence : NULL;
    if (!evidence || !evidence->size)
        return true;
    uint64_t value = 0;
    AUTO_CLOSE int memory = proc_open(proc, watched->tid, "mem");
    return pread(memory, &value, evidence->size, (off_t)evidence->address) ==
               (ssize_t)evidence->size &&
           value == evidence->value;
}

bool thread_watch_sees_new_thread(int proc, const struct report_process *process, pid_t inner_tid)
{
    AUTO_CLOSE int task_dir = proc_open(proc, process->pid, "task");
    AUTO_OWNER(struct tids, list) threads = {0};
    bool found = !proc_list(task_dir, &threads);
    struct hash_map known = {0};
    VECTOR_EACH (thread, &process->threads)
        hash_map_put(&known, (uint64_t)thread->tid, 1);
    VECTOR_EACH (tid, &threads.list) {
        struct proc_status status;
        if (!found && !hash_map_find(&known, (uint64_t)*tid))
            found = !inner_tid || (proc_read_status(task_dir, *tid, &status) &&
                                   (!status.inner_id || status.inner_id == inner_tid));
    }
    hash_map_free(&known);
    return found;
}

bool thread_watch_knows_all_threads(int proc, const struct report *report,
                                    const struct thread_watch *watched)
{
    const struct wait *wait = watched->wait;
    for (size_t i = 0; i < wait->holder_count; i++) {
        const struct holder *holder = &wait->holders[i];
        if (!holder->any_thread && !holder->exited)
            continue;
        VECTOR_EACH (process, &report->processes) {
            if (process->pid == holder->pid &&
                thread_watch_sees_new_thread(proc, process, holder->exited ? holder->tid : 0))
                return false;
        }
    }
    return true;
}
