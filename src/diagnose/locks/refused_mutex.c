/*
 * The kernel refuses a priority-inheriting lock that would close a cycle, or whose owner is gone.
 * libc then forgets the mutex, and sleeps for ever: on a zero in its own frame, or in pause. But
 * the attempt leaves the mutex marked as contended, so it can be searched for.
 */
#include "diagnose/locks/mutex.h"

#include "base/clock.h"
#include "diagnose/locks/owner.h"

#include <linux/futex.h>

#define OWN_FRAMES_SIZE 256
#define MAX_SEARCHED (32 * MIB)
#define MAX_CANDIDATES 256
#define CHUNK_SIZE (64 * KIB)

static bool is_held_inheriting(const struct glibc_mutex *mutex)
{
    return !(mutex->kind & ~MUTEX_KIND_BITS) && (mutex->kind & MUTEX_INHERITS_PRIORITY) &&
           mutex->owner > 0 && mutex->users &&
           (mutex->word & ~FUTEX_WAITERS) == (uint32_t)mutex->owner;
}

/* The futex that the thread is queued on in the kernel, or 0. */
static uint64_t queued_on(const struct process_dump *dump, const struct thread *thread)
{
    int operation = (int)thread->syscall.argument[1] & FUTEX_CMD_MASK;
    return syscall_info(dump->snapshot->arch, thread->syscall.number)->decoder == DECODE_FUTEX &&
                   (operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI_2)
               ? thread->syscall.argument[0]
               : 0;
}

static bool was_refused(struct process_dump *dump, const struct thread *thread)
{
    const struct arch *arch = dump->snapshot->arch;
    const uint64_t *argument = thread->syscall.argument;
    const struct syscall_info *call = syscall_info(arch, thread->syscall.number);
    bool is_in_mutex =
        lock_frames_of(dump, (size_t)(thread - dump->snapshot->threads.items)).call == IN_MUTEX;
    int operation = (int)argument[1] & FUTEX_CMD_MASK;
    if (call->decoder != DECODE_FUTEX)
        return is_in_mutex && same_string(call->name, "pause");
    return (operation == FUTEX_WAIT_BITSET || (operation == FUTEX_WAIT && is_in_mutex)) &&
           !(uint32_t)argument[2] &&
           argument[0] - thread->registers.value[arch->sp] < OWN_FRAMES_SIZE;
}

/* Reads glibc's mutex whose futex is at an address, or gives musl's the same form. */
static bool read_inheriting(struct process_dump *dump, uint64_t address, struct glibc_mutex *mutex)
{
    enum { MUSL_INHERITS = 8, MUSL_TYPE_BITS = 0x8f };
    uint32_t musl[2]; // its type, and the futex
    if (address % dump->snapshot->arch->word_size == 0)
        return read_glibc_mutex(dump, address, mutex) && is_held_inheriting(mutex);
    if (!dump_read(dump, address - sizeof(*musl), musl, sizeof(musl)))
        return false;
    *mutex = (struct glibc_mutex){musl[1], 0, (int32_t)(musl[1] & FUTEX_TID_MASK), 1,
                                  MUTEX_INHERITS_PRIORITY};
    return musl[0] & MUSL_INHERITS && !(musl[0] & ~MUSL_TYPE_BITS);
}

static bool has_queue_in(const struct process_dump *dump, uint64_t start, uint64_t end)
{
    VECTOR_EACH (thread, &dump->snapshot->threads) {
        if (queued_on(dump, thread) - start < end - start)
            return true;
    }
    return false;
}

/* The futex of a held one has a thread's ID. glibc repeats that two words on, and musl does not. */
static void search_chunk(struct process_dump *dump, uint64_t start, uint32_t *words)
{
    struct memory *memory = &dump->target->memory;
    size_t count = memory->read(memory, start, words, CHUNK_SIZE + sizeof(struct glibc_mutex)) /
                   sizeof(*words);
    for (size_t i = 0; i < CHUNK_SIZE / sizeof(*words) && i + 4 < count; i++) {
        uint32_t owner = words[i] & FUTEX_TID_MASK;
        uint64_t address = start + i * sizeof(*words);
        bool may_be_one =
            owner && (address % dump->snapshot->arch->word_size
                          ? dump_thread(dump, (pid_t)owner) != NULL
                          : owner == words[i + 2] && words[i + 3] && words[i + 4] &&
                                (words[i + 3] | words[i + 4]) & MUTEX_INHERITS_PRIORITY);
        struct glibc_mutex mutex;
        if (may_be_one && dump->locks.inheriting_mutexes.count < MAX_CANDIDATES &&
            read_inheriting(dump, address, &mutex))
            vector_push(&dump->locks.inheriting_mutexes, address);
    }
}

/* Static data, the main heap, and wherever other such mutexes are. */
static void search_mutexes(struct process_dump *dump)
{
    dump->locks.mutexes_searched = true;
    AUTO_FREE(uint32_t) words = xmalloc(CHUNK_SIZE + sizeof(struct glibc_mutex));
    size_t searched = 0;
    uint64_t at = 0;
    VECTOR_EACH (mapping, &dump->snapshot->maps.list) {
        bool is_static = module_set_find(dump->modules, mapping->start);
        if (!mapping->writable || (mapping->shared && !is_static) ||
            (!is_static && !same_string(mapping->path, "[heap]") &&
             !has_queue_in(dump, mapping->start, mapping->end)))
            continue;
        for (at = MAX(at, mapping->start); at < mapping->end; at += CHUNK_SIZE) {
            if ((searched += CHUNK_SIZE) > MAX_SEARCHED || deadline_passed(dump->deadline))
                return;
            search_chunk(dump, at, words);
        }
    }
}

enum fit { FIT_NONE, FIT_OWN, FIT_WITH_QUEUE, FIT_UNEXPLAINED };

/* Best is a mark that no queued thread accounts for. */
static enum fit fit_of(struct process_dump *dump, const struct thread *refused, uint64_t address,
                       const struct glibc_mutex *mutex)
{
    const struct thread *owner = dump_thread(dump, mutex->owner);
    // Two threads that close a cycle at the same moment are both refused.
    if (owner && owner->state != THREAD_ZOMBIE && !queued_on(dump, owner) &&
        !was_refused(dump, owner))
        return FIT_NONE;
    // A thread that locks its own again is refused before any mark is made.
    if (!(mutex->word & FUTEX_WAITERS))
        return owner == refused ? FIT_OWN : FIT_NONE;
    if (owner != refused && !has_queue_in(dump, address, address + 1))
        return FIT_UNEXPLAINED;
    return owner == refused ? FIT_OWN : FIT_WITH_QUEUE;
}

bool describe_refused_mutex(struct process_dump *dump, struct waiter *waiter,
                            const struct futex_wait *futex)
{
    if (!was_refused(dump, futex->thread))
        return false;
    if (!dump->locks.mutexes_searched)
        search_mutexes(dump);

    enum fit best_fit = FIT_NONE;
    struct glibc_mutex best = {0}, mutex;
    uint64_t best_address = 0;
    VECTOR_EACH (address, &dump->locks.inheriting_mutexes) {
        if (!read_inheriting(dump, *address, &mutex))
            continue;
        enum fit fit = fit_of(dump, futex->thread, *address, &mutex);
        if (fit >= best_fit)
            best_address = fit > best_fit ? *address : 0;
        if (fit > best_fit) {
            best_fit = fit;
            best = mutex;
        }
    }
    if (!best_address)
        return false;
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, best_fit != FIT_UNEXPLAINED);
    describe_glibc_mutex(dump, waiter, futex, best_address, &best);
    name_lock(dump, waiter->wait, "mutex",
              align_down(best_address, dump->snapshot->arch->word_size));
    return true;
}
