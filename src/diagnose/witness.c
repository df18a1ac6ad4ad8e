#include "diagnose/witness.h"

#include "base/clock.h"
#include "diagnose/open_file.h"
#include "target/freezer.h"
#include "target/proc.h"

#include <stdio.h>

/* On a loaded machine a thread can wait long for a CPU, but it needs little to sleep again. */
#define MAX_SETTLE_TIME (2 * SECOND)
#define MAX_SETTLE_CPU (2 * MILLISECOND)

/* The number is no test, since a stop turns a call with a timeout into restart_syscall. */
static bool is_in_place(int proc, const struct witness *witness, const struct proc_syscall *call)
{
    const struct waiter *waiter = witness->waiter;
    if (waiter)
        return call->syscall.number != NO_SYSCALL && call->sp == waiter->sp &&
               !memcmp(call->syscall.argument, waiter->syscall.argument, 2 * sizeof(uint64_t));
    if (witness->handler_sp)
        return call->sp == witness->handler_sp;
    struct proc_stat stat;
    return proc_read_stat(proc, witness->tid, &stat) && strchr("DTt", stat.state);
}

/* Another user's holder does not show its system call, but does show its state. */
static bool read_call(int proc, const struct witness *witness, struct proc_syscall *call)
{
    struct proc_stat stat;
    if (witness->waiter || witness->handler_sp)
        return proc_read_syscall(proc, witness->tid, call);
    if (!proc_read_stat(proc, witness->tid, &stat))
        return false;
    *call = (struct proc_syscall){.running = stat.state == 'R'};
    return true;
}

static bool await_sleep(int proc, const struct witness *witness, int64_t deadline,
                        struct proc_syscall *call)
{
    uint64_t first_cpu = UINT64_MAX;
    for (int64_t pause = 100 * MICROSECOND;; pause = MIN(2 * pause, 10 * MILLISECOND)) {
        struct thread_counters counters;
        if (!read_call(proc, witness, call))
            return false;
        if (!call->running)
            return true;
        if (!proc_read_counters(proc, witness->tid, &counters))
            return false;
        first_cpu = MIN(first_cpu, counters.cpu_ns);
        if (counters.cpu_ns - first_cpu > MAX_SETTLE_CPU || deadline_passed(deadline) ||
            (witness->waiter && !witness_evidence_holds(proc, witness)))
            return false;
        clock_sleep(pause);
    }
}

bool witness_settle(int proc, struct witness *witness, int64_t deadline)
{
    struct proc_syscall call;
    bool sleeps = await_sleep(proc, witness, MIN(deadline, clock_now() + MAX_SETTLE_TIME), &call);
    return proc_read_counters(proc, witness->tid, &witness->counters) && sleeps &&
           is_in_place(proc, witness, &call);
}

/* The other arguments are no test, since a write that a stop has cut short goes on with the rest.
 */
bool witness_finds_in_call(int proc, pid_t tid, const struct waiter *waiter, int64_t deadline)
{
    struct proc_syscall call;
    return await_sleep(proc, &(struct witness){tid, waiter}, deadline, &call) &&
           call.syscall.number != NO_SYSCALL && call.sp == waiter->sp &&
           call.syscall.argument[0] == waiter->syscall.argument[0];
}

bool witness_has_run(int proc, const struct witness *witness)
{
    // In this order, since the counters miss a thread that has been woken and has no CPU yet.
    struct proc_syscall call;
    struct thread_counters counters;
    return !read_call(proc, witness, &call) || call.running || !is_in_place(proc, witness, &call) ||
           !proc_read_counters(proc, witness->tid, &counters) ||
           counters.switches != witness->counters.switches;
}

bool witness_is_halted(int proc, const struct witness *witness)
{
    struct proc_stat stat;
    return (proc_read_stat(proc, witness->tid, &stat) &&
            proc_thread_state(stat.state) == THREAD_STOPPED) ||
           is_frozen(proc, witness->tid);
}

bool witness_may_be_in_handler(int proc, const struct witness *witness)
{
    struct proc_status status;
    return proc_read_status(proc, witness->tid, &status) &&
           (status.blocked_signals & status.caught_signals);
}

bool witness_had_its_chance(int proc, const struct witness *witness)
{
    enum { ENOUGH_TURNS = 5 };
    struct proc_syscall call;
    struct thread_counters now;
    if (!read_call(proc, witness, &call) || !proc_read_counters(proc, witness->tid, &now))
        return false;
    return now.cpu_ns - witness->counters.cpu_ns > 2 * MAX_SETTLE_CPU ||
           now.switches - witness->counters.switches >= ENOUGH_TURNS ||
           call.sp == witness->handler_sp;
}

static bool is_same_file(int proc, pid_t tid, const struct need *need)
{
    char link[48];
    struct open_file file;
    snprintf(link, sizeof(link), "%d/fd/%d", tid, need->fd);
    if (!open_file_read(proc, link, &file))
        return false;
    open_file_identify(proc, link, &file);
    return need->kind == NEED_SOCKET_PEER ? file.kind == OPEN_SOCKET : file.inode == need->inode;
}

bool witness_evidence_holds(int proc, const struct witness *witness)
{
    const struct waiter *waiter = witness->waiter;
    for (size_t i = 0; i < waiter->need_count; i++) {
        if (waiter->needs[i].fd >= 0 && !is_same_file(proc, witness->tid, &waiter->needs[i]))
            return false;
    }
    const struct evidence *evidence = &waiter->evidence;
    if (!evidence->size)
        return true;
    uint64_t value = 0;
    AUTO_CLOSE int memory = proc_open(proc, witness->tid, "mem");
    return pread(memory, &value, evidence->size, (off_t)evidence->address) ==
               (ssize_t)evidence->size &&
           value == evidence->value;
}

/* With that ID of its own, or with any if inner_tid is 0. */
static bool has_new_thread(int proc, const struct report_process *process, pid_t inner_tid)
{
    AUTO_CLOSE int task_dir = proc_open(proc, process->pid, "task");
    AUTO_VECTOR struct tids threads = {0};
    bool found = !proc_list(task_dir, &threads);
    struct hash_map known = {0};
    VECTOR_EACH (thread, &process->threads)
        hash_map_put(&known, (uint64_t)thread->tid, 1);
    VECTOR_EACH (tid, &threads.list) {
        struct proc_status status;
        if (!found && !hash_map_find(&known, (uint64_t)*tid))
            found = !inner_tid ||
                    (proc_read_status(task_dir, *tid, &status) && status.inner_id == inner_tid);
    }
    hash_map_free(&known);
    return found;
}

bool witness_knows_all_threads(int proc, const struct report *report, const struct witness *witness)
{
    const struct report_wait *wait = witness->waiter->wait;
    for (const struct holder *holder = wait->holders; holder < wait->holders + wait->holder_count;
         holder++) {
        if (!holder->any_thread && !holder->exited)
            continue;
        VECTOR_EACH (process, &report->processes) {
            if (process->pid == holder->pid &&
                has_new_thread(proc, process, holder->exited ? holder->tid : 0))
                return false;
        }
    }
    return true;
}
