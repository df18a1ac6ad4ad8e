#include "diagnose/waits/system_v.h"

#include "target/namespace.h"

#include <sys/msg.h>
#include <sys/sem.h>

#define MOST_OPERATIONS 32

struct semaphore_query {
    int set;
    struct sembuf operations[MOST_OPERATIONS];
    size_t count;
    const struct sembuf *blocked; /* the first that cannot be done now, or NULL */
    int value;
    pid_t last; /* as we see it */
};

static void query_semaphores(void *argument)
{
    struct semaphore_query *query = argument;
    for (size_t i = 0; i < query->count && !query->blocked; i++) {
        const struct sembuf *operation = &query->operations[i];
        query->value = semctl(query->set, operation->sem_num, GETVAL);
        query->last = semctl(query->set, operation->sem_num, GETPID);
        if (query->value >= 0 &&
            (operation->sem_op ? query->value + operation->sem_op < 0 : query->value != 0))
            query->blocked = operation;
    }
}

static void name_last_user(struct process_dump *dump, struct waiter *waiter, pid_t last,
                           const char *relation)
{
    struct wait *wait = waiter->wait;
    // A process that sleeps on a semaphore of its own is only idle.
    if (last == dump->process->pid) {
        wait_remark(dump->arena, wait, ", %s this process", relation);
    } else if (last > 0) {
        wait->relation = relation;
        waiter->wait->ended_by |= BY_UNNAMED_TASK;
        waiter_set_needs(dump, waiter, &(struct need){NEED_PROCESS, -1, .id = last}, 1);
    }
}

void describe_semaphores(struct process_dump *dump, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    struct wait *wait = waiter->wait;
    struct semaphore_query query = {(int)argument[0], .count = MIN(argument[2], MOST_OPERATIONS)};
    wait_may_end(wait, BY_TIMEOUT, syscall_is_timed(waiter->call, &waiter->syscall));
    if (!query.count ||
        !dump_read(dump, argument[1], query.operations, query.count * sizeof(struct sembuf)))
        return;
    if (!dump->target->core)
        run_in_namespace(dump->target, "ipc", query_semaphores, &query);
    const struct sembuf *operation = query.blocked ? query.blocked : query.operations;
    // Only what is used as a lock is given back when its taker dies.
    wait_set(wait, operation->sem_flg & SEM_UNDO ? WAIT_LOCK : WAIT_EVENT, "sysv_semaphore",
             operation->sem_op ? "waiting for System V {object}"
                               : "waiting for System V {object} to be 0");
    wait->object =
        arena_printf(dump->arena, "semaphore %u of set %d", operation->sem_num, query.set);
    wait->remarks = wait_is_timed(wait) ? " with a timeout" : NULL;
    if (!query.blocked)
        return;
    wait_remark(dump->arena, wait, ", whose value is %d", query.value);
    name_last_user(dump, waiter, query.last, "last taken by");
}

struct queue_query {
    int id;
    bool is_known;
    struct msqid_ds status;
};

static void query_queue(void *argument)
{
    struct queue_query *query = argument;
    query->is_known = msgctl(query->id, IPC_STAT, &query->status) == 0;
}

void describe_message_queue(struct process_dump *dump, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    struct queue_query query = {(int)waiter->syscall.argument[0]};
    bool sends = waiter->call->flags & CALL_WRITES;
    wait_set(wait, WAIT_PEER, "sysv_queue",
             sends ? "waiting to send to System V {object}"
                   : "waiting to receive from System V {object}");
    wait->ended_by |= BY_OTHER_EVENT;
    wait->object = arena_printf(dump->arena, "message queue %d", query.id);
    if (dump->target->core || !run_in_namespace(dump->target, "ipc", query_queue, &query) ||
        !query.is_known)
        return;
    wait_remark(dump->arena, wait, ", which holds %lu messages in %lu of %lu bytes",
                query.status.msg_qnum, query.status.__msg_cbytes, query.status.msg_qbytes);
    name_last_user(dump, waiter, sends ? query.status.msg_lrpid : query.status.msg_lspid,
                   sends ? "last read by" : "last written by");
}
