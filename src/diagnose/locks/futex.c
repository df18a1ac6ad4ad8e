#include "diagnose/locks/futex.h"

#include "diagnose/locks/inferred.h"
#include "diagnose/locks/libc_locks.h"
#include "diagnose/locks/owner.h"
#include "diagnose/waits/signals.h"
#include "report/frame_roles.h"

#define THREAD_DESCRIPTOR_SIZE 4096

static bool in_descriptor_of(const struct process_dump *dump, const struct thread *thread,
                             uint64_t address)
{
    uint64_t start = thread->thread_pointer - dump->snapshot->arch->thread_record_below;
    return thread->thread_pointer && address - start < THREAD_DESCRIPTOR_SIZE;
}

/*
 * glibc waits on the thread's ID, which the kernel clears at its exit. From 2.43 on it has a state
 * word, as musl has. No other futex in a thread's record is shared.
 */
static const struct thread *joined_thread(struct process_dump *dump, const struct futex_wait *futex)
{
    const struct thread *joined = dump_thread(dump, (pid_t)futex->expected);
    if (joined && !futex->is_private && in_descriptor_of(dump, joined, futex->address))
        return joined;
    // A small ID, as in a container, could be a lock's state by chance.
    if (joined && !futex->is_private && !joined->thread_pointer && futex->expected > 3 &&
        !dump_name_at(dump, futex->address))
        return joined;
    const struct maps *maps = &dump->snapshot->maps;
    if (futex->call != IN_JOIN && futex->is_private)
        return NULL;
    VECTOR_EACH (thread, &dump->snapshot->threads)
        if (in_descriptor_of(dump, thread, futex->address) &&
            (futex->call == IN_JOIN ||
             (thread != futex->thread && futex->expected &&
              maps_find(maps, futex->address) == maps_find(maps, thread->thread_pointer))))
            return thread;
    return futex->call == IN_JOIN && futex->operation == FUTEX_WAIT_BITSET ? joined : NULL;
}

static bool describe_join(struct process_dump *dump, struct waiter *waiter,
                          const struct futex_wait *futex)
{
    const struct thread *joined = joined_thread(dump, futex);
    if (!joined && futex->call != IN_JOIN)
        return false;
    wait_set(waiter->wait, WAIT_TASK, "join", "waiting to join a thread");
    uint32_t word;
    if (joined && joined->state != THREAD_ZOMBIE &&
        dump_read(dump, futex->address, &word, sizeof(word)) && word == futex->expected) {
        waiter->wait->evidence = (struct evidence){futex->address, word, sizeof(word)};
        waiter_set_holder(dump, waiter, joined);
    }
    return true;
}

/* sem_wait leaves no exported frame, so without debug symbols its layout has to tell. */
static bool is_semaphore(struct process_dump *dump, const struct futex_wait *futex)
{
    struct {
        uint32_t value, waiters, shared;
    } semaphore;
    // With 32 bits the lowest bit of the value says that there are waiters, and their count is
    // last.
    uint32_t narrow[4];
    if (dump->snapshot->arch->word_size == sizeof(uint32_t))
        return futex->expected == 1 && futex->operation == FUTEX_WAIT_BITSET &&
               dump_read(dump, futex->address, narrow, sizeof(narrow)) && narrow[3] &&
               narrow[3] <= dump->snapshot->threads.count &&
               narrow[1] == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG);
    return futex->expected == 0 && futex->operation == FUTEX_WAIT_BITSET &&
           futex->address % 8 == 0 &&
           dump_read(dump, futex->address, &semaphore, sizeof(semaphore)) && semaphore.waiters &&
           semaphore.shared == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG) &&
           (!futex->is_private || semaphore.waiters <= dump->snapshot->threads.count);
}

/*
 * For what has no holder. Neither an address nor an offset goes in the description, so that idle
 * workers that each have their own share an entry.
 */
static bool describe_event(struct process_dump *dump, struct waiter *waiter,
                           const struct wait_form *form)
{
    struct wait *wait = waiter->wait;
    const char *name = dump_name_at(dump, wait->address);
    const char *offset = name ? strstr(name, "+0x") : NULL;
    wait_take_form(wait, form);
    wait->object = offset ? arena_strndup(dump->arena, name, (size_t)(offset - name)) : name;
    wait->relation = form->tag == IN_ONCE || form->tag == IN_INITIALIZER ? "being run by" : NULL;
    return true;
}

/* False if no more is known than the function that it is in. */
static bool describe_libc_futex(struct process_dump *dump, struct waiter *waiter,
                                const struct futex_wait *futex)
{
    switch (futex->call) {
    case IN_UNNAMED_CODE:
        waiter->wait->ended_by |= BY_UNNAMED_TASK;
        return describe_mutex(dump, waiter, futex) || describe_join(dump, waiter, futex);
    case IN_LIBC:
        return describe_mutex(dump, waiter, futex) || describe_join(dump, waiter, futex) ||
               (infer_once_holder(dump, waiter, futex) &&
                describe_event(dump, waiter, libc_form("pthread_once"))) ||
               (is_semaphore(dump, futex) && describe_event(dump, waiter, libc_form("sem_wait"))) ||
               describe_refused_mutex(dump, waiter, futex);
    case IN_INTERNAL_LOCK:
        return describe_malloc_arena(dump, waiter, futex) ||
               describe_stdio_lock(dump, waiter, futex);
    case IN_MUTEX:
        return describe_mutex(dump, waiter, futex) || describe_refused_mutex(dump, waiter, futex);
    case IN_RWLOCK:
        return describe_rwlock(dump, waiter, futex);
    case IN_JOIN:
        return describe_join(dump, waiter, futex);
    case IN_CONDITION:
        // Once signalled, it has to get its mutex back.
        return (futex->operation != FUTEX_WAIT_BITSET && describe_mutex(dump, waiter, futex)) ||
               describe_requeued_waiter(dump, waiter, futex);
    case IN_ONCE:
        infer_once_holder(dump, waiter, futex);
        return false;
    default:
        return false;
    }
}

/*
 * Programs bring about any event from a handler, whether or not that is safe, and unlock what
 * checks no owner.
 */
static void rule_out_outsiders(struct process_dump *dump, const struct waiter *waiter,
                               const struct futex_wait *futex)
{
    struct wait *wait = waiter->wait;
    const struct mapping *mapping = maps_find(&dump->snapshot->maps, futex->address);
    bool is_shared = !futex->is_private && (!mapping || mapping->shared || dump->target->core);
    if (wait->ended_by & BY_STRAY_UNLOCK)
        wait_may_end(wait, BY_STRAY_OUTSIDER, is_shared || signal_facts_of(dump)->reach);
    if (is_shared)
        return;
    wait->ended_by &= ~BY_OUTSIDER;
    if (wait->class == WAIT_EVENT ||
        (same_string(wait->kind, "mutex") && !wait->holder_count && !waiter->need_count))
        wait_may_end(wait, BY_SIGNAL, signal_facts_of(dump)->reach);
}

/* Only the thread that forks goes on in the child, so what another had is never given back. */
static void explain_by_fork(struct process_dump *dump, struct waiter *waiter,
                            const struct futex_wait *futex)
{
    struct wait *wait = waiter->wait;
    const struct report_stack *stack = dump_stack(dump, (size_t)waiter->thread);
    if (!wait_is_sealed(wait) || dump->snapshot->threads.count > 1 || !stack ||
        first_signal_frame(stack) || !was_forked(dump))
        return;
    bool is_libcs = futex->call == IN_INTERNAL_LOCK;
    wait_remark(dump->arena, wait,
                is_libcs ? ", locked before the fork" : ", in the only thread that a fork left");
    if (is_libcs)
        waiter_set_exited_holder(dump, waiter, 0);
}

bool describe_futex(struct process_dump *dump, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    struct futex_wait futex = {
        .thread = &dump->snapshot->threads.items[waiter->thread],
        .address = argument[0],
        .operation = (int)argument[1] & FUTEX_CMD_MASK,
        .is_private = argument[1] & FUTEX_PRIVATE_FLAG,
        .expected = (uint32_t)argument[2],
    };
    if (futex.operation != FUTEX_WAIT && futex.operation != FUTEX_WAIT_BITSET &&
        futex.operation != FUTEX_LOCK_PI && futex.operation != FUTEX_LOCK_PI_2)
        return false;
    if (futex.operation == FUTEX_LOCK_PI_2)
        futex.operation = FUTEX_LOCK_PI;
    struct lock_frames frames = lock_frames_of(dump, (size_t)waiter->thread);
    futex.call = frames.call;
    struct wait *wait = waiter->wait;
    wait->address = futex.address;
    wait_may_end(wait, BY_TIMEOUT, argument[3] != 0);
    // A library's own waits are built on the C library's, and say more.
    if (frames.library && futex.call != IN_MUTEX && futex.call != IN_JOIN &&
        futex.call != IN_INTERNAL_LOCK) {
        describe_event(dump, waiter, frames.library);
        if (frames.library->tag == IN_INITIALIZER)
            infer_initializer(dump, waiter, &futex);
    } else if (!describe_libc_futex(dump, waiter, &futex)) {
        describe_event(dump, waiter, frames.libc);
    }
    if (!wait->holder_count && same_string(wait->kind, "futex") &&
        infer_reentry(dump, waiter, &futex)) {
        wait->class = WAIT_LOCK;
        wait_mark(wait, WAIT_POLLS, wait_is_timed(wait));
    }
    rule_out_outsiders(dump, waiter, &futex);
    if (!wait->holder_count && !wait->evidence.size)
        explain_by_fork(dump, waiter, &futex);
    if (wait_is_timed(wait))
        wait_remark(dump->arena, wait, " with a timeout");
    return true;
}

bool describe_pause_in_mutex(struct process_dump *dump, struct waiter *waiter)
{
    struct futex_wait futex = {.thread = &dump->snapshot->threads.items[waiter->thread],
                               .is_private = true,
                               .call = lock_frames_of(dump, (size_t)waiter->thread).call};
    return futex.call == IN_MUTEX &&
           (describe_refused_mutex(dump, waiter, &futex) ||
            describe_event(dump, waiter, libc_form("pthread_mutex_lock")));
}
