#include "diagnose/locks/futex.h"

#include "diagnose/locks/inferred.h"
#include "diagnose/locks/libc_locks.h"
#include "diagnose/locks/libraries.h"
#include "diagnose/locks/owner.h"
#include "diagnose/waits/signals.h"
#include "report/frame_roles.h"

#define THREAD_DESCRIPTOR_SIZE 4096

static bool in_descriptor_of(const struct scene *scene, const struct thread *thread,
                             uint64_t address)
{
    uint64_t start = thread->thread_pointer - scene->snapshot->arch->thread_record_below;
    return thread->thread_pointer && address - start < THREAD_DESCRIPTOR_SIZE;
}

/* glibc waits on the thread's ID, which the kernel clears at its exit. musl has a state word. */
static const struct thread *joined_thread(struct scene *scene, const struct futex_wait *futex)
{
    const struct thread *joined = scene_thread(scene, (pid_t)futex->expected);
    if (joined && !futex->is_private && in_descriptor_of(scene, joined, futex->address))
        return joined;
    // A small ID, as in a container, could be a lock's state by chance.
    if (joined && !futex->is_private && !joined->thread_pointer && futex->expected > 3 &&
        !scene_name_at(scene, futex->address))
        return joined;
    if (futex->call != IN_JOIN)
        return NULL;
    VECTOR_EACH (thread, &scene->snapshot->threads) {
        if (in_descriptor_of(scene, thread, futex->address))
            return thread;
    }
    return futex->operation == FUTEX_WAIT_BITSET ? joined : NULL;
}

static bool describe_join(struct scene *scene, struct waiter *waiter,
                          const struct futex_wait *futex)
{
    const struct thread *joined = joined_thread(scene, futex);
    if (!joined && futex->call != IN_JOIN)
        return false;
    wait_set_kind(waiter->wait, WAIT_TASK, "join");
    waiter->wait->description = "waiting to join a thread";
    uint32_t word;
    if (joined && joined->state != THREAD_ZOMBIE &&
        scene_read(scene, futex->address, &word, sizeof(word)) && word == futex->expected) {
        waiter->wait->evidence = (struct evidence){futex->address, word, sizeof(word)};
        scene_set_holder(scene, waiter, joined);
    }
    return true;
}

/* sem_wait leaves no exported frame, so without debug symbols its layout has to tell. */
static bool is_semaphore(struct scene *scene, const struct futex_wait *futex)
{
    struct {
        uint32_t value, waiters, shared;
    } semaphore;
    // With 32 bits the lowest bit of the value says that there are waiters, and their count is
    // last.
    uint32_t narrow[4];
    if (scene->snapshot->arch->word_size == sizeof(uint32_t))
        return futex->expected == 1 && futex->operation == FUTEX_WAIT_BITSET &&
               scene_read(scene, futex->address, narrow, sizeof(narrow)) && narrow[3] &&
               narrow[3] <= scene->snapshot->threads.count &&
               narrow[1] == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG);
    return futex->expected == 0 && futex->operation == FUTEX_WAIT_BITSET &&
           futex->address % 8 == 0 &&
           scene_read(scene, futex->address, &semaphore, sizeof(semaphore)) && semaphore.waiters &&
           semaphore.shared == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG) &&
           (!futex->is_private || semaphore.waiters <= scene->snapshot->threads.count);
}

/*
 * For what has no holder. Neither an address nor an offset goes in the description, so that idle
 * workers that each have their own share an entry.
 */
static bool describe_event(struct scene *scene, struct waiter *waiter, enum wait_class class,
                           const char *kind, const char *noun)
{
    struct wait *wait = waiter->wait;
    const char *name = scene_name_at(scene, wait->address);
    const char *offset = name ? strstr(name, "+0x") : NULL;
    wait_set_kind(wait, class, kind);
    wait->object = offset ? arena_strndup(scene->arena, name, (size_t)(offset - name)) : name;
    wait->description = name ? arena_printf(scene->arena, "waiting on %s (%s)", noun, wait->object)
                             : arena_printf(scene->arena, "waiting on %s", noun);
    return true;
}

static bool describe_once(struct scene *scene, struct waiter *waiter)
{
    waiter->wait->relation = "being run by";
    return describe_event(scene, waiter, WAIT_LOCK, "once", "a pthread_once routine");
}

static bool describe_libc_futex(struct scene *scene, struct waiter *waiter,
                                const struct futex_wait *futex)
{
    switch (futex->call) {
    case IN_FOREIGN_CODE:
        return false;
    case IN_UNNAMED_CODE:
        waiter->doubtful = true;
        return describe_mutex(scene, waiter, futex) || describe_join(scene, waiter, futex);
    case IN_LIBC:
        if (describe_mutex(scene, waiter, futex) || describe_join(scene, waiter, futex))
            return true;
        if (infer_once_holder(scene, waiter, futex))
            return describe_once(scene, waiter);
        if (is_semaphore(scene, futex))
            return describe_event(scene, waiter, WAIT_EVENT, "semaphore", "a semaphore");
        return describe_refused_mutex(scene, waiter, futex);
    case IN_INTERNAL_LOCK:
        return describe_malloc_arena(scene, waiter, futex) ||
               describe_stdio_lock(scene, waiter, futex) ||
               describe_event(scene, waiter, WAIT_LOCK, "futex", "a lock inside the C library");
    case IN_MUTEX:
        return describe_mutex(scene, waiter, futex) ||
               describe_refused_mutex(scene, waiter, futex) ||
               describe_event(scene, waiter, WAIT_LOCK, "mutex", "a mutex");
    case IN_RWLOCK:
        return describe_rwlock(scene, waiter, futex) ||
               describe_event(scene, waiter, WAIT_LOCK, "rwlock", "an rwlock");
    case IN_JOIN:
        return describe_join(scene, waiter, futex);
    case IN_CONDITION:
        // Once signalled, it has to get its mutex back.
        return (futex->operation != FUTEX_WAIT_BITSET && describe_mutex(scene, waiter, futex)) ||
               describe_requeued_waiter(scene, waiter, futex) ||
               describe_event(scene, waiter, WAIT_EVENT, "condition_variable",
                              "a condition variable");
    case IN_SEMAPHORE:
        return describe_event(scene, waiter, WAIT_EVENT, "semaphore", "a semaphore");
    case IN_BARRIER:
        return describe_event(scene, waiter, WAIT_EVENT, "barrier", "a barrier");
    case IN_CONDITION_DESTROY:
        describe_event(scene, waiter, WAIT_TASK, "condition_destroy", "");
        waiter->wait->description =
            arena_printf(scene->arena, "waiting to destroy %s%s",
                         waiter->wait->object ? "the condition variable " : "a condition variable",
                         waiter->wait->object ?: "");
        return true;
    case IN_ONCE:
        infer_once_holder(scene, waiter, futex);
        return describe_once(scene, waiter);
    }
    return false;
}

/* A library's own waits are built on the C library's, and say more. */
static bool describe_library_futex(struct scene *scene, struct waiter *waiter,
                                   const struct futex_wait *futex)
{
    const struct futex_user *user = futex_user_of(scene, (size_t)waiter->thread);
    if (!user || futex->call == IN_MUTEX || futex->call == IN_JOIN ||
        futex->call == IN_INTERNAL_LOCK)
        return false;
    describe_event(scene, waiter, user->class, user->kind, user->noun);
    if (same_string(user->kind, "static_initializer") && infer_initializer(scene, waiter, futex))
        waiter->wait->relation = "being run by";
    return true;
}

/*
 * Programs bring about any event from a handler, whether or not that is safe, and unlock what
 * checks no owner.
 */
static bool is_sealed(struct scene *scene, const struct waiter *waiter,
                      const struct futex_wait *futex)
{
    const struct wait *wait = waiter->wait;
    const struct mapping *mapping = maps_find(&scene->snapshot->maps, futex->address);
    if (wait->timed || (!futex->is_private && (!mapping || mapping->shared || scene->target->core)))
        return false;
    bool is_plain_mutex =
        same_string(wait->kind, "mutex") && (wait->unchecked_unlock || !wait->holder_count);
    return !((wait->class == WAIT_EVENT || is_plain_mutex) && signal_facts_of(scene)->any_caught);
}

/* Only the thread that forks goes on in the child, so what another had is never given back. */
static void explain_by_fork(struct scene *scene, struct waiter *waiter,
                            const struct futex_wait *futex)
{
    struct wait *wait = waiter->wait;
    const struct report_stack *stack = scene_stack(scene, (size_t)waiter->thread);
    if (!wait->is_sealed || scene->snapshot->threads.count > 1 || !stack ||
        first_signal_frame(stack) || !was_forked(scene))
        return;
    bool is_libcs = futex->call == IN_INTERNAL_LOCK;
    wait->description = arena_printf(scene->arena,
                                     is_libcs ? "%s, locked before the fork"
                                              : "%s, in the only thread that a fork left",
                                     wait->description);
    if (is_libcs)
        scene_set_exited_holder(scene, waiter, 0);
}

bool describe_futex(struct scene *scene, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    struct futex_wait futex = {
        .thread = &scene->snapshot->threads.items[waiter->thread],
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
    futex.call = lock_call_of(scene, (size_t)waiter->thread);

    struct wait *wait = waiter->wait;
    wait->address = futex.address;
    wait->timed = argument[3] != 0;
    if (!describe_library_futex(scene, waiter, &futex) &&
        !describe_libc_futex(scene, waiter, &futex))
        describe_event(scene, waiter, WAIT_EVENT, "futex", "a futex");
    if (!wait->holder_count && same_string(wait->kind, "futex") &&
        infer_reentry(scene, waiter, &futex)) {
        wait->class = WAIT_LOCK;
        wait->polls = wait->timed;
    }
    wait->is_sealed = is_sealed(scene, waiter, &futex);
    if (!wait->holder_count && !wait->evidence.size)
        explain_by_fork(scene, waiter, &futex);
    if (wait->timed)
        wait->description = arena_printf(scene->arena, "%s with a timeout", wait->description);
    return true;
}

bool describe_pause_in_mutex(struct scene *scene, struct waiter *waiter)
{
    struct futex_wait futex = {.thread = &scene->snapshot->threads.items[waiter->thread],
                               .is_private = true,
                               .call = lock_call_of(scene, (size_t)waiter->thread)};
    return futex.call == IN_MUTEX && (describe_refused_mutex(scene, waiter, &futex) ||
                                      describe_event(scene, waiter, WAIT_LOCK, "mutex", "a mutex"));
}
