#include "runtimes/dotnet/threads.h"

#include "base/text.h"
#include "remote/settled.h"
#include "runtimes/dotnet/async.h"
#include "runtimes/dotnet/observe.h"
#include "runtimes/dotnet/waits.h"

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
    struct dotnet *dotnet;
    struct hash_map tids;   /* by managed ID */
    struct hash_map chains; /* see add_awaits */
    struct clr_threads added;
    uint64_t named; /* the thread whose name is being read */
    const char *name;
};

struct managed_thread {
    struct thread_record record;
    uint64_t managed_id;
    struct blocking_record blocking; /* its object is 0 if there is none */
    struct monitor monitor;
    uint64_t lock; /* the object */
    uint64_t lock_words[LOCK_OBJECT_WORDS];
};

static uint64_t global(const struct remote *clr, enum clr_field field)
{
    return remote_word(clr, remote_constant(clr, field));
}

static struct remote copy_of(const struct dotnet *dotnet, struct task_walk *walk)
{
    return (struct remote){dotnet->clr.layout, &walk->reader->memory};
}

static bool list_threads(void *dotnet, struct task_walk *walk, struct thread_keys *keys)
{
    struct remote copy = copy_of(dotnet, walk);
    uint64_t link = layout_has_feature(copy.layout, FEATURE_THREADS)
                        ? remote_get(&copy, global(&copy, THREAD_STORE), STORE_FIRST_LINK)
                        : 0;
    while (link && thread_keys_add(keys, link - remote_constant(&copy, THREAD_LINK)))
        link = remote_word(&copy, link);
    return !link;
}

/* One that has ended stays in the list until it is collected, and its ID is used again. */
static const struct thread *find_thread(void *dotnet, struct task_walk *walk,
                                        struct thread_record *record)
{
    struct remote copy = copy_of(dotnet, walk);
    struct thread_ref ref = {(pid_t)remote_get(&copy, record->found.key, THREAD_TID)};
    return remote_get(&copy, record->found.key, THREAD_STATE) & THREAD_HAS_ENDED
               ? NULL
               : walk_thread(walk, &ref);
}

/*
 * The newest record of what a thread blocks on is in the first thread-static that follows. In 8 the
 * thread points to it, and it has one more word after the object.
 */
static bool read_blocking(const struct remote *copy, uint64_t thread,
                          struct blocking_record *blocking)
{
    uint64_t statics =
        remote_address(copy, remote_get(copy, thread, THREAD_LOCALS), LOCALS_IN_FLIGHT);
    uint64_t record =
        statics ? remote_word(copy, statics + WORD) : remote_get(copy, thread, OLD_THREAD_BLOCKING);
    if (!record ||
        !memory_read(copy->memory, record + (statics ? 0 : WORD), blocking, sizeof(*blocking)))
        return false;
    blocking->object = remote_word(copy, record);
    return true;
}

static void read_thread(void *dotnet, struct task_walk *walk, struct thread_record *record)
{
    struct managed_thread *thread = CONTAINER_OF(record, struct managed_thread, record);
    struct remote copy = copy_of(dotnet, walk);
    // Before 10 a monitor names its owner by address.
    thread->managed_id = layout_has(copy.layout, HAS_OLD_TABLES)
                             ? (uint32_t)record->found.key
                             : remote_get(&copy, record->found.key, THREAD_MANAGED_ID);
    if (!read_blocking(&copy, record->found.key, &thread->blocking))
        return;
    if (thread->blocking.kind == LOCK_ENTER) {
        thread->lock = remote_word(&copy, thread->blocking.object);
        memory_read(copy.memory, thread->lock, thread->lock_words, sizeof(thread->lock_words));
    } else if (thread->blocking.kind <= MONITOR_WAIT) {
        memory_read(copy.memory, thread->blocking.object, &thread->monitor,
                    sizeof(thread->monitor));
    }
    record->found.fingerprint = thread->blocking.object;
    record->found.holders_fingerprint =
        hash_mix(thread->monitor.owner_tid, hash_mix(thread->lock_words[1], thread->lock_words[2]));
}

const struct thread_reader clr_thread_reader = {
    CLR_LABEL, RECORD_IN(struct managed_thread), NULL, list_threads, find_thread, read_thread};

static uint64_t type_of(const struct remote *clr, uint64_t object)
{
    return object ? remote_word(clr, object) & ~(uint64_t)(WORD - 1) : 0;
}

/* A collection may move the name while it is read. */
static uint64_t read_name(void *context, size_t item UNUSED)
{
    struct listing *listing = context;
    listing->name = NULL;
    const struct remote *live = listing->live;
    uint64_t object = remote_word(live, remote_get(live, listing->named, THREAD_OBJECT));
    uint32_t offset = clr_field_offset(live, listing->assemblies, type_of(live, object), "_name");
    uint64_t string = offset ? remote_word(live, object + offset) : 0;
    uint16_t units[MAX_NAME_LENGTH];
    size_t length = MIN(remote_get(live, string, STRING_LENGTH), MAX_NAME_LENGTH);
    if (!length || type_of(live, string) != global(live, STRING_TYPE) ||
        !memory_read(live->memory, remote_address(live, string, STRING_TEXT), units, length * 2))
        return reading_of(0);
    AUTO_TEXT struct text text = {0};
    text_add_utf16(&text, units, length);
    listing->name = walk_keep(listing->walk, text.bytes);
    return reading_of(hash_string(1, listing->name));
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
        wait_set(wait, WAIT_EVENT, "Monitor.Wait", "waiting in Monitor.Wait[ on a {object}]");
        wait->object = type;
        return;
    }
    wait_set(wait, WAIT_LOCK, "monitor", NULL);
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
    wait_set(wait, WAIT_LOCK, "Lock", NULL);
    wait->address = thread->lock;
    memcpy(&holder->thread.inner_tid, (const char *)thread->lock_words + offset, sizeof(pid_t));
    // A thread's sleep is better evidence than bytes that a collection may move.
    if (thread_is_halted(thread->record.thread->state))
        wait->evidence = (struct evidence){thread->lock + offset,
                                           (uint32_t)holder->thread.inner_tid, sizeof(pid_t)};
}

static void add_thread(struct listing *listing, const struct managed_thread *thread)
{
    struct found_task found = thread->record.found;
    struct task_link holder = {.is_read = true};
    listing->named = found.key;
    found.task.name = read_settled((struct settling){read_name, listing, 1}) ? listing->name : NULL;
    if (!thread->record.has_moved && thread->blocking.object &&
        thread->record.thread->syscall.number != NO_SYSCALL)
        (thread->lock ? describe_lock : describe_monitor)(listing, thread, &found.wait, &holder);
    wait_may_end(&found.wait, BY_TIMEOUT,
                 thread->blocking.object && thread->blocking.timeout != INFINITE_TIMEOUT);
    const struct thread *native = thread->record.thread;
    if (!thread->record.has_moved && native->state == THREAD_SLEEPING)
        clr_name_wait(listing->dotnet, walk_trace(listing->walk, native), &found.wait);
    if (found.wait.kind && found.wait.class == WAIT_TASK && listing->chains.count)
        holder =
            (struct task_link){clr_chain_awaited_by(listing->dotnet, &listing->chains, native)};
    found.holders = &holder;
    found.holder_count = holder.thread.inner_tid || holder.key;
    walk_add(listing->walk, &found);
    vector_push(&listing->added.list, (struct clr_thread){found.key, native, holder.key});
}

void clr_describe_threads(void *state, struct task_walk *walk)
{
    struct dotnet *dotnet = state;
    struct listing listing = {&dotnet->clr, &dotnet->assemblies, walk, dotnet};
    size_t count;
    const struct managed_thread *threads = walk_read_threads(walk, &count, &(bool){0});
    AUTO_OWNER(struct thread_keys, list) keys = {0};
    for (size_t i = 0; i < count; i++) {
        hash_map_put(&listing.tids, threads[i].managed_id,
                     (uint64_t)threads[i].record.thread->inner_tid);
        vector_push(&keys.list, threads[i].record.found.key);
    }
    if (walk->wants_fibers && count)
        clr_add_async_methods(dotnet, walk, &keys, &listing.chains);
    for (size_t i = 0; i < count; i++)
        add_thread(&listing, &threads[i]);
    clr_observe(dotnet, walk, &listing.added);
    vector_free(&listing.added.list);
    hash_map_free(&listing.tids);
    hash_map_free(&listing.chains);
}
