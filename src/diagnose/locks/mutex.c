#include "diagnose/locks/mutex.h"
#include "diagnose/locks/inferred.h"
#include "diagnose/locks/owner.h"
#include "report/frame_roles.h"

#include <linux/futex.h>

/* On 32-bit x86 two members have changed places, and the list has one link. */
struct narrow_mutex {
    uint32_t word, count, owner, kind, users, robust_list;
};

static size_t word_size(const struct process_dump *dump)
{
    return dump->snapshot->arch->word_size;
}

bool read_glibc_mutex(struct process_dump *dump, uint64_t address, struct glibc_mutex *mutex)
{
    struct narrow_mutex narrow;
    if (word_size(dump) == sizeof(uint64_t))
        return dump_read(dump, address, mutex, sizeof(*mutex));
    if (!dump_read(dump, address, &narrow, sizeof(narrow)))
        return false;
    *mutex =
        (struct glibc_mutex){narrow.word,
                             narrow.count,
                             (int32_t)narrow.owner,
                             narrow.users,
                             narrow.kind,
                             .robust_list = {narrow.kind & MUTEX_ROBUST ? narrow.robust_list : 0}};
    return true;
}

static bool is_recursive_mutex(struct process_dump *dump, uint64_t address)
{
    struct glibc_mutex mutex;
    return read_glibc_mutex(dump, address, &mutex) && mutex.kind == MUTEX_RECURSIVE &&
           mutex.word <= MUTEX_CONTENDED && !mutex.robust_list[0] && !mutex.robust_list[1];
}

/* They have no symbols, but are the only recursive mutexes side by side in _rtld_global. */
static const char *loader_lock_name(struct process_dump *dump, uint64_t address)
{
    static const char *const names[] = {"_dl_load_lock", "_dl_load_write_lock",
                                        "_dl_load_tls_lock"};
    const size_t size = dump->snapshot->arch->mutex_size;
    struct module *module = module_set_find(dump->modules, address);
    struct symbol_match global;
    if (!module || !module_find_export(module, "_rtld_global", &global) ||
        address - global.address >= global.size)
        return NULL;
    size_t before = 0;
    while (before < ARRAY_SIZE(names) && is_recursive_mutex(dump, address - (before + 1) * size))
        before++;
    if (before == ARRAY_SIZE(names) || (!before && !is_recursive_mutex(dump, address + size)))
        return NULL;
    return names[before];
}

static bool owner_is_in_word(const struct glibc_mutex *mutex)
{
    return mutex->kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY);
}

/* Whether a thread that locks this mutex would make this very call. */
static bool mutex_fits(const struct glibc_mutex *mutex, const struct futex_wait *futex)
{
    bool is_shared = mutex->kind & (MUTEX_SHARED | MUTEX_ROBUST);
    if ((mutex->kind & ~MUTEX_KIND_BITS) || is_shared == futex->is_private)
        return false;
    if (mutex->kind & MUTEX_INHERITS_PRIORITY)
        return futex->operation == FUTEX_LOCK_PI;
    if (futex->operation == FUTEX_LOCK_PI)
        return false;
    if (mutex->kind & MUTEX_ROBUST)
        return futex->expected & FUTEX_WAITERS;
    uint32_t state = mutex->kind & MUTEX_HAS_CEILING ? MUTEX_BELOW_CEILING : UINT32_MAX;
    return (futex->expected & state) == MUTEX_CONTENDED;
}

/* std::mutex and the C library never unlock for another thread, and a handler explains a relock. */
static bool only_owner_unlocks(struct process_dump *dump, const struct waiter *waiter,
                               uint64_t address, pid_t owner)
{
    const struct report_stack *stack = dump_stack(dump, (size_t)waiter->thread);
    const struct module *module = module_set_find(dump->modules, address);
    if (module && is_toolchain_file(module->path))
        return true;
    if (stack && first_signal_frame(stack) &&
        owner == dump->snapshot->threads.items[waiter->thread].inner_tid)
        return true;
    for (size_t i = 0;
         stack && i < stack->frames.count && stack->frames.items[i].role == FRAME_LIBC; i++)
        if (string_matches(stack->frames.items[i].function,
                           LIST("std::*mutex::*lock*", "__gthread_mutex_*lock*", "mtx_*lock")))
            return true;
    return false;
}

void describe_glibc_mutex(struct process_dump *dump, struct waiter *waiter,
                          const struct futex_wait *futex, uint64_t address,
                          const struct glibc_mutex *mutex)
{
    name_lock(dump, waiter->wait, "mutex", address);
    const char *loader_lock = loader_lock_name(dump, address);
    if (loader_lock) {
        waiter->wait->object = loader_lock;
        waiter->wait->words = "waiting for the dynamic loader's {name}";
    }
    if (mutex->word && !mutex->owner && !owner_is_in_word(mutex) &&
        infer_interrupted_owner(dump, waiter, futex))
        return;
    if (!mutex->users)
        return;
    uint32_t type = mutex->kind & MUTEX_TYPE;
    wait_may_end(waiter->wait, BY_STRAY_UNLOCK,
                 !owner_is_in_word(mutex) && type != MUTEX_RECURSIVE &&
                     type != MUTEX_CHECKS_ERRORS &&
                     !only_owner_unlocks(dump, waiter, address, mutex->owner));
    uint64_t owner_field = address + offsetof(struct glibc_mutex, owner);
    if (owner_is_in_word(mutex) && !(mutex->word & FUTEX_OWNER_DIED))
        set_owner(dump, waiter, futex, (struct evidence){address, mutex->word, 4});
    else if (!owner_is_in_word(mutex) && mutex->word)
        set_owner(dump, waiter, futex, (struct evidence){owner_field, (uint32_t)mutex->owner, 4});
}

/* musl waits on the second word, which has the owner unless the mutex is of the default type. */
static bool describe_musl_mutex(struct process_dump *dump, struct waiter *waiter,
                                const struct futex_wait *futex)
{
    struct {
        uint32_t type, word;
    } mutex;
    uint64_t address = futex->address - sizeof(mutex.type);
    if (futex->call != IN_MUTEX ||
        (futex->operation != FUTEX_LOCK_PI &&
         (futex->operation != FUTEX_WAIT || !(futex->expected & FUTEX_WAITERS))) ||
        !dump_read(dump, address, &mutex, sizeof(mutex)))
        return false;
    name_lock(dump, waiter->wait, "mutex", address);
    if (mutex.type & 15)
        set_owner(dump, waiter, futex, (struct evidence){futex->address, mutex.word, 4});
    return true;
}

bool describe_mutex(struct process_dump *dump, struct waiter *waiter,
                    const struct futex_wait *futex)
{
    if (futex->address % word_size(dump))
        return describe_musl_mutex(dump, waiter, futex);
    struct glibc_mutex mutex;
    if (!read_glibc_mutex(dump, futex->address, &mutex) || !mutex_fits(&mutex, futex))
        return false;
    // With no frame to vouch for it, only a mutex in every detail will do.
    bool looks_held = mutex.word && mutex.owner > 0 && mutex.users &&
                      (owner_is_in_word(&mutex) || !(mutex.robust_list[0] | mutex.robust_list[1]));
    if (futex->call != IN_MUTEX && !looks_held)
        return false;
    describe_glibc_mutex(dump, waiter, futex, futex->address, &mutex);
    return true;
}

/* Before glibc 2.25 a broadcast moves waiters to the mutex, and their calls do not show it. */
bool describe_requeued_waiter(struct process_dump *dump, struct waiter *waiter,
                              const struct futex_wait *futex)
{
    struct {
        uint32_t lock, futex;
        uint64_t waits, wakeups, woken, mutex;
    } condition;
    struct glibc_mutex mutex;
    if (futex->address % 8 != sizeof(condition.lock) ||
        !dump_read(dump, futex->address - sizeof(condition.lock), &condition, sizeof(condition)) ||
        condition.waits != condition.wakeups || !condition.waits ||
        condition.futex != (uint32_t)(2 * condition.waits) || condition.futex == futex->expected ||
        !read_glibc_mutex(dump, condition.mutex, &mutex) || !mutex.word || mutex.owner <= 0)
        return false;
    describe_glibc_mutex(dump, waiter, futex, condition.mutex, &mutex);
    return true;
}
