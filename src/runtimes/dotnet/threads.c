#include "runtimes/dotnet/threads.h"

#include "base/text.h"

#define MAX_THREADS (1 << 20)
#define MAX_NAME_LENGTH 512
#define THREAD_HAS_ENDED 0x800
#define WORD 8
#define INFINITE_TIMEOUT (-1)
#define SYNC_INDEX_MASK 0x3ffffff
#define LOCK_OBJECT_WORDS 5

enum { MONITOR_ENTER, MONITOR_WAIT, LOCK_ENTER };

/* The contracts do not have these two, so what is read by them is checked. */
struct blocking_record {
    uint64_t object;
    uint32_t kind;
    int32_t timeout;
};

struct monitor {
    uint32_t state, recursion, owner_id, unused;
    uint64_t owner_tid;
    uint32_t waiters, sync_index;
};

struct listing {
    const struct remote *live;
    struct clr_assemblies *assemblies;
    struct task_walk *walk;
    struct remote copy;
    struct hash_map tids; /* by managed ID */
};

struct managed_thread {
    uint64_t address;
    pid_t tid;
    struct blocking_record blocking; /* its object is 0 if there is none */
    struct monitor monitor;
    uint64_t lock; /* the object */
    uint64_t lock_words[LOCK_OBJECT_WORDS];
};

static uint64_t global(const struct remote *clr, enum clr_field field)
{
    return remote_word(clr, remote_constant(clr, field));
}

/* The newest record of what a thread blocks on is in the first thread-static that follows. */
static struct managed_thread read_thread(const struct remote *copy, uint64_t address)
{
    struct managed_thread thread = {address, (pid_t)remote_get(copy, address, THREAD_TID)};
    uint64_t statics =
        remote_address(copy, remote_get(copy, address, THREAD_LOCALS), LOCALS_IN_FLIGHT);
    uint64_t record = statics ? remote_word(copy, statics + WORD) : 0;
    if (!record || !memory_read(copy->memory, record, &thread.blocking, sizeof(thread.blocking)))
        return thread;
    if (thread.blocking.kind == LOCK_ENTER) {
        thread.lock = remote_word(copy, thread.blocking.object);
        memory_read(copy->memory, thread.lock, thread.lock_words, sizeof(thread.lock_words));
    } else if (thread.blocking.kind <= MONITOR_WAIT) {
        memory_read(copy->memory, thread.blocking.object, &thread.monitor, sizeof(thread.monitor));
    }
    return thread;
}

static uint64_t type_of(const struct remote *clr, uint64_t object)
{
    return object ? remote_word(clr, object) & ~(uint64_t)(WORD - 1) : 0;
}

static const char *read_name(struct listing *listing, uint64_t thread)
{
    const struct remote *live = listing->live;
    uint64_t object = remote_word(live, remote_get(live, thread, THREAD_OBJECT));
    uint32_t offset = clr_field_offset(live, listing->assemblies, type_of(live, object), "_name");
    uint64_t string = offset ? remote_word(live, object + offset) : 0;
    uint16_t units[MAX_NAME_LENGTH];
    size_t length = MIN(remote_get(live, string, STRING_LENGTH), MAX_NAME_LENGTH);
    if (!length || type_of(live, string) != global(live, STRING_TYPE) ||
        !memory_read(live->memory, remote_address(live, string, STRING_TEXT), units, length * 2))
        return NULL;
    AUTO_TEXT struct text text = {0};
    text_add_utf16(&text, units, length);
    return walk_keep(listing->walk, text.bytes);
}

static void describe_monitor(struct listing *listing, const struct managed_thread *thread,
                             struct wait *wait, struct task_link *holder)
{
    const struct remote *live = listing->live;
    const struct monitor *monitor = &thread->monitor;
    uint64_t entry = global(live, SYNC_TABLE) +
                     (monitor->sync_index & SYNC_INDEX_MASK) * remote_size(live, SYNC_ENTRY);
    if (remote_get(live, entry, SYNC_ENTRY_BLOCK) != thread->blocking.object)
        return;
    struct arena *arena = listing->walk->tasks->arena;
    const char *type = clr_name_type(live, listing->assemblies,
                                     type_of(live, remote_word(live, entry + WORD)), arena);
    if (thread->blocking.kind == MONITOR_WAIT) {
        wait_set_kind(wait, WAIT_EVENT, "Monitor.Wait");
        wait->object = type;
        wait->description = arena_printf(arena, "waiting in Monitor.Wait%s%s", type ? " on a " : "",
                                         type ? type : "");
        return;
    }
    wait_set_kind(wait, WAIT_LOCK, "monitor");
    wait->address = thread->blocking.object;
    wait->object =
        type ? arena_printf(arena, "%s#%u", type, monitor->sync_index & SYNC_INDEX_MASK) : NULL;
    const uint64_t *tid = hash_map_find(&listing->tids, monitor->owner_id);
    if (monitor->state & 1 && tid && *tid == monitor->owner_tid)
        holder->thread.inner_tid = (pid_t)*tid;
    wait->evidence = (struct evidence){wait->address + offsetof(struct monitor, owner_tid),
                                       monitor->owner_tid, WORD};
}

static void describe_lock(struct listing *listing, const struct managed_thread *thread,
                          struct wait *wait, struct task_link *holder)
{
    uint64_t type = thread->lock_words[0] & ~(uint64_t)(WORD - 1);
    uint32_t offset = clr_field_offset(listing->live, listing->assemblies, type, "_owningThreadId");
    if (!offset || offset + sizeof(pid_t) > sizeof(thread->lock_words))
        return;
    wait_set_kind(wait, WAIT_LOCK, "Lock");
    wait->address = thread->lock;
    memcpy(&holder->thread.inner_tid, (const char *)thread->lock_words + offset, sizeof(pid_t));
    // A thread's sleep is better evidence than bytes that a collection may move.
    if (thread_is_halted(walk_thread(listing->walk, &(struct thread_ref){thread->tid})->state))
        wait->evidence = (struct evidence){thread->lock + offset,
                                           (uint32_t)holder->thread.inner_tid, sizeof(pid_t)};
}

static void add_thread(struct listing *listing, const struct managed_thread *thread)
{
    struct found_task found = {
        .kind = FOUND_THREAD,
        .task.runtime = CLR_LABEL,
        .key = thread->address,
        .thread.inner_tid = thread->tid,
        .fingerprint = thread->blocking.object,
        .holders_fingerprint = hash_mix(thread->monitor.owner_tid,
                                        hash_mix(thread->lock_words[1], thread->lock_words[2])),
    };
    struct task_link holder = {0};
    const struct thread *native = walk_thread(listing->walk, &found.thread);
    if (listing->walk->pass == PASS_FINAL && native) {
        bool is_steady = !walk_saw_move(listing->walk, &found);
        // A collection may move the name while it is read.
        const char *name = read_name(listing, thread->address);
        found.task.name = same_string(name, read_name(listing, thread->address)) ? name : NULL;
        if (is_steady && thread->blocking.object && native->syscall.number != NO_SYSCALL)
            (thread->lock ? describe_lock : describe_monitor)(listing, thread, &found.wait,
                                                              &holder);
        found.wait.certain = true;
        found.wait.timed = thread->blocking.timeout != INFINITE_TIMEOUT;
        found.holders = &holder;
        found.holder_count = holder.thread.inner_tid != 0;
    }
    walk_add(listing->walk, &found);
}

void clr_walk_threads(const struct remote *live, struct clr_assemblies *assemblies,
                      struct task_walk *walk)
{
    struct listing listing = {live, assemblies, walk, {live->layout, &walk->reader->memory}};
    const struct remote *copy = &listing.copy;
    AUTO_VECTOR VECTOR(struct managed_thread) threads = {0};
    struct hash_map seen = {0};
    AUTO_VECTOR struct thread_keys addresses = walk_thread_keys(walk, CLR_LABEL);
    VECTOR_EACH (address, &addresses.list)
        if (walk_is_of_one_thread(walk))
            vector_push(&threads, read_thread(copy, *address));
    for (uint64_t link = walk_is_of_one_thread(walk)
                             ? 0
                             : remote_get(copy, global(copy, THREAD_STORE), STORE_FIRST_LINK);
         link && !hash_map_find(&seen, link) && seen.count < MAX_THREADS;
         link = remote_word(copy, link)) {
        hash_map_put(&seen, link, 0);
        uint64_t address = link - remote_constant(copy, THREAD_LINK);
        // One that has ended stays in the list until it is collected, and its ID is used again.
        if (remote_get(copy, address, THREAD_STATE) & THREAD_HAS_ENDED)
            continue;
        vector_push(&threads, read_thread(copy, address));
        hash_map_put(&listing.tids, remote_get(copy, address, THREAD_MANAGED_ID),
                     (uint64_t)vector_last(&threads)->tid);
    }
    VECTOR_EACH (thread, &threads)
        add_thread(&listing, thread);
    hash_map_free(&seen);
    hash_map_free(&listing.tids);
}
