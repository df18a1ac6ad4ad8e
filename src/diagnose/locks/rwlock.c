/* glibc's rwlocks, which record their writer but not their readers. */
#include "diagnose/locks/libc_locks.h"
#include "diagnose/locks/owner.h"
#include "modules/libc.h"

struct rwlock {
    uint32_t readers;
    uint32_t writers;
    uint32_t phase_futex;
    uint32_t writers_futex;
    uint32_t padding[2];
};

/* Before glibc 2.25. */
struct old_rwlock {
    uint32_t lock;
    uint32_t readers;
    uint32_t futex[2]; /* for readers and for writers */
    uint32_t queued[2];
    uint32_t writer;
};

enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READER_SHIFT = 3 };

struct state {
    uint64_t address;
    bool has_writer, has_readers;
};

static bool read_lock(struct process_dump *dump, uint64_t address, struct state *state)
{
    struct rwlock lock;
    if (address % dump->snapshot->arch->word_size ||
        !dump_read(dump, address, &lock, sizeof(lock)) || lock.padding[0] || lock.padding[1])
        return false;
    *state = (struct state){address, lock.readers & WRITE_PHASE && lock.readers & WRITE_LOCKED,
                            !(lock.readers & WRITE_PHASE) && lock.readers >> READER_SHIFT};
    return true;
}

/* What lies before a new lock can pass for the start of an old one. This came with the new one. */
static bool has_new_locks(const struct process_dump *dump)
{
    struct module *libc = module_set_libc(dump->modules);
    struct symbol_match match;
    return libc && module_find_export(libc, "explicit_bzero", &match);
}

static bool read_old_lock(struct process_dump *dump, uint64_t futex, struct state *state)
{
    struct old_rwlock lock;
    size_t side = futex % 8 / sizeof(uint32_t);
    uint64_t address = align_down(futex, 8) - offsetof(struct old_rwlock, futex);
    if (dump->snapshot->arch->word_size != 8 || has_new_locks(dump) ||
        !dump_read(dump, address, &lock, sizeof(lock)) || lock.lock > 2 ||
        !(lock.readers | lock.writer) || !lock.queued[side] ||
        lock.queued[side] > dump->snapshot->threads.count)
        return false;
    *state = (struct state){address, !lock.readers, lock.readers};
    return true;
}

/* The two futexes that are only that hold at most 3. A larger value is the readers' word. */
static bool find_lock(struct process_dump *dump, const struct futex_wait *futex,
                      struct state *state)
{
    uint64_t word = futex->address;
    if (futex->expected > INT32_MAX)
        return false;
    bool is_new = futex->expected > 3
                      ? read_lock(dump, word, state) && (state->has_writer || state->has_readers)
                      : read_lock(dump, word - offsetof(struct rwlock, writers_futex), state) ||
                            read_lock(dump, word - offsetof(struct rwlock, phase_futex), state);
    // Only the old one has anything in the padding.
    struct state old;
    if ((is_new && futex->expected <= 3) || !read_old_lock(dump, word, &old))
        return is_new;
    *state = old;
    return true;
}

bool describe_rwlock(struct process_dump *dump, struct waiter *waiter,
                     const struct futex_wait *futex)
{
    struct state state;
    if (!find_lock(dump, futex, &state))
        return false;
    struct wait *wait = waiter->wait;
    name_lock(dump, wait, "rwlock", state.address);
    // On 32-bit x86 the flags come before it.
    uint64_t field =
        state.address + sizeof(struct rwlock) + (dump->snapshot->arch->word_size == 8 ? 0 : 4);
    uint32_t writer;
    if (state.has_writer && dump_read(dump, field, &writer, sizeof(writer))) {
        set_owner(dump, waiter, futex, (struct evidence){field, writer, sizeof(writer)});
    } else if (state.has_readers) {
        wait->traits |= WAIT_BEHIND_READERS;
        wait_remark(dump->arena, wait, ", held for reading");
    }
    return true;
}
