/* The lock of a glibc stream, which names its owner by the address of its thread descriptor. */
#include "diagnose/locks/libc_locks.h"

#define MAX_STREAMS 4096

struct glibc_stream_lock {
    uint32_t word;
    uint32_t count;
    uint64_t owner;
};

/* The same on every 64-bit glibc, since old binaries have getc inlined. */
struct glibc_stream {
    uint64_t buffers[13];
    uint64_t next;
    int32_t fd;
    uint32_t flags;
    uint64_t position[2];
    uint64_t lock;
};

static bool find_libc_symbol(struct scene *scene, const char *name, struct symbol_match *match)
{
    struct module *program = module_set_executable(scene->modules);
    return module_set_find_export(scene->modules, name, match) ||
           (program && module_find_symbol(program, name, match));
}

static const char *stream_name(struct scene *scene, int fd)
{
    static const char *const standard[] = {"stdin", "stdout", "stderr"};
    if (fd < 0)
        return "a stream in memory";
    return fd < (int)ARRAY_SIZE(standard) ? standard[fd]
                                          : arena_printf(scene->arena, "the stream on fd %d", fd);
}

static void list_streams(struct scene *scene)
{
    scene->locks.streams_listed = true;
    struct symbol_match list;
    struct glibc_stream stream = {0};
    if (!find_libc_symbol(scene, "_IO_list_all", &list) ||
        !scene_read(scene, list.address, &stream.next, sizeof(stream.next)))
        return;
    for (size_t i = 0; i < MAX_STREAMS && stream.next; i++) {
        if (!scene_read(scene, stream.next, &stream, sizeof(stream)))
            return;
        hash_map_put(&scene->locks.streams, stream.lock, (uintptr_t)stream_name(scene, stream.fd));
    }
}

/* The ID in a thread descriptor, where glibc tells debuggers that it is. Not positive once gone. */
static bool read_descriptor_tid(struct scene *scene, uint64_t descriptor, pid_t *tid)
{
    struct {
        uint32_t bits, count, offset;
    } field;
    struct symbol_match match;
    return find_libc_symbol(scene, "_thread_db_pthread_tid", &match) &&
           scene_read(scene, match.address, &field, sizeof(field)) && field.bits == 32 &&
           scene_read(scene, descriptor + field.offset, tid, sizeof(*tid));
}

bool describe_stdio_lock(struct scene *scene, struct waiter *waiter, const struct futex_wait *futex)
{
    struct glibc_stream_lock lock;
    if (!scene_read(scene, futex->address, &lock, sizeof(lock)))
        return false;
    if (!scene->locks.streams_listed)
        list_streams(scene);
    const char *name = hash_map_pointer(&scene->locks.streams, futex->address);

    const struct thread *owner = NULL;
    // Elsewhere than on x86-64 the thread pointer is not the descriptor's address.
    bool all_known = !scene->snapshot->arch->thread_record_below;
    VECTOR_EACH (thread, &scene->snapshot->threads) {
        all_known &= thread->thread_pointer || thread->state == THREAD_ZOMBIE;
        if (lock.owner && thread->thread_pointer == lock.owner)
            owner = thread;
    }
    // The list of streams has such a lock too. It is never taken twice by one thread.
    if (!name && (!owner || owner == futex->thread))
        return false;
    struct wait *wait = waiter->wait;
    wait_set_kind(wait, WAIT_LOCK, "stdio_lock");
    wait->object = name ? name : scene_name_at(scene, futex->address);
    wait->description = wait->object ? arena_printf(scene->arena, "waiting for the stdio lock %s%s",
                                                    name ? "of " : "", wait->object)
                                     : "waiting for a stdio lock";
    if (!lock.word || !lock.owner)
        return true;

    pid_t tid = 0;
    bool has_tid = !owner && read_descriptor_tid(scene, lock.owner, &tid);
    if (has_tid)
        owner = scene_thread(scene, tid);
    uint64_t owner_field = futex->address + offsetof(struct glibc_stream_lock, owner);
    waiter->wait->evidence = (struct evidence){owner_field, lock.owner, sizeof(lock.owner)};
    if (owner)
        scene_set_holder(scene, waiter, owner);
    else if (has_tid ? tid <= 0 : all_known)
        scene_set_exited_holder(scene, waiter, 0);
    return true;
}
