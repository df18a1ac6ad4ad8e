/* The lock of a glibc stream, which names its owner by the address of its thread descriptor. */
#include "diagnose/locks/inferred.h"
#include "diagnose/locks/libc_locks.h"

#define MAX_STREAMS 4096

struct glibc_stream_lock {
    uint32_t word;
    uint32_t count;
    uint64_t owner;
};

/* Offsets in a FILE. They never change, since old binaries have getc inlined. */
static const struct stream_layout {
    size_t next, fd, lock;
} narrow = {52, 56, 72}, wide = {104, 112, 136};

/* 0 if it cannot be read. */
static uint64_t read_number(struct process_dump *dump, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return dump_read(dump, address, &number, size) ? number : 0;
}

static bool find_libc_symbol(struct process_dump *dump, const char *name,
                             struct symbol_match *match)
{
    struct module *program = module_set_executable(dump->modules);
    return module_set_find_export(dump->modules, name, match) ||
           (program && module_find_symbol(program, name, match));
}

static const char *stream_name(struct process_dump *dump, int fd)
{
    static const char *const standard[] = {"stdin", "stdout", "stderr"};
    if (fd < 0)
        return "a stream in memory";
    return fd < (int)ARRAY_SIZE(standard) ? standard[fd]
                                          : arena_printf(dump->arena, "the stream on fd %d", fd);
}

static void list_streams(struct process_dump *dump)
{
    dump->locks.streams_listed = true;
    struct symbol_match list;
    size_t word = dump->snapshot->arch->word_size;
    const struct stream_layout *at = word == sizeof(uint64_t) ? &wide : &narrow;
    uint64_t stream =
        find_libc_symbol(dump, "_IO_list_all", &list) ? read_number(dump, list.address, word) : 0;
    for (size_t i = 0; i < MAX_STREAMS && stream; i++) {
        int fd = (int)read_number(dump, stream + at->fd, sizeof(int32_t));
        hash_map_put(&dump->locks.streams, read_number(dump, stream + at->lock, word),
                     (uintptr_t)stream_name(dump, fd));
        stream = read_number(dump, stream + at->next, word);
    }
}

/* The ID in a thread descriptor, where glibc tells debuggers that it is. Not positive once gone. */
static bool read_descriptor_tid(struct process_dump *dump, uint64_t descriptor, pid_t *tid)
{
    struct {
        uint32_t bits, count, offset;
    } field;
    struct symbol_match match;
    return find_libc_symbol(dump, "_thread_db_pthread_tid", &match) &&
           dump_read(dump, match.address, &field, sizeof(field)) && field.bits == 32 &&
           dump_read(dump, descriptor + field.offset, tid, sizeof(*tid));
}

bool describe_stdio_lock(struct process_dump *dump, struct waiter *waiter,
                         const struct futex_wait *futex)
{
    struct glibc_stream_lock lock = {0};
    size_t word = dump->snapshot->arch->word_size;
    if (!dump_read(dump, futex->address, &lock, offsetof(struct glibc_stream_lock, owner) + word))
        return false;
    if (!dump->locks.streams_listed)
        list_streams(dump);
    const char *name = hash_map_pointer(&dump->locks.streams, futex->address);

    const struct thread *owner = NULL;
    // Elsewhere than on x86-64 the thread pointer is not the descriptor's address.
    bool all_known = !dump->snapshot->arch->thread_record_below;
    VECTOR_EACH (thread, &dump->snapshot->threads) {
        all_known &= thread->thread_pointer || thread->state == THREAD_ZOMBIE;
        if (lock.owner && thread->thread_pointer == lock.owner)
            owner = thread;
    }
    // The list of streams has such a lock too. It is never taken twice by one thread.
    if (!name && (!owner || owner == futex->thread))
        return false;
    struct wait *wait = waiter->wait;

    wait->object = name ? name : dump_name_at(dump, futex->address);
    wait_set(wait, WAIT_LOCK, "stdio_lock",
             name           ? "waiting for the stdio lock of {name}"
             : wait->object ? "waiting for the stdio lock {name}"
                            : "waiting for a stdio lock");
    if (lock.word && !lock.owner)
        infer_interrupted_owner(dump, waiter, futex);
    if (!lock.word || !lock.owner)
        return true;

    pid_t tid = 0;
    bool has_tid = !owner && read_descriptor_tid(dump, lock.owner, &tid);
    if (has_tid)
        owner = dump_thread(dump, tid);
    uint64_t owner_field = futex->address + offsetof(struct glibc_stream_lock, owner);
    waiter->wait->evidence = (struct evidence){owner_field, lock.owner, word};
    if (owner)
        waiter_set_holder(dump, waiter, owner);
    else if (has_tid ? tid <= 0 : all_known)
        waiter_set_exited_holder(dump, waiter, 0);
    return true;
}
