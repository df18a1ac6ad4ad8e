#include "runtimes/hotspot/waits.h"

#include "base/text.h"
#include "runtimes/hotspot/class_init.h"
#include "tasks/wait_forms.h"

#include <inttypes.h>

#define ANONYMOUS_OWNER 1
#define DEFLATING 2
/* A task's key is below this. With it set, it was read from objects that may have moved. */
#define GUESSED (UINT64_C(1) << 63)

/* A carrier's locks are those of the virtual thread on it. */
static uint64_t key_of(const struct java_thread *thread)
{
    return !thread ? 0 : thread->is_carrier ? thread->mounted_id : thread->address;
}

/* The reference may be stale or not. The true owner claims it either way, so a lone claim is true.
 */
void java_owners_add_fast_lock(struct java_owners *owners, struct java_heap *heap, uint64_t object,
                               uint64_t key)
{
    const struct zgc *zgc = &heap->model->zgc;
    struct claim claim = {zgc->kind == ZGC_SINGLE ? java_decode_wide(heap, object) : object, key,
                          CLAIM_EXCLUSIVE, heap->epoch};
    claim_add(&owners->fast_locks, claim);
    claim.lock =
        object && zgc->kind == ZGC_GENERATIONAL ? zgc_moved_to(zgc, &heap->memory, object) : 0;
    claim_add(&owners->fast_locks, claim);
}

void java_owners_index(struct java_owners *owners, struct java_heap *heap)
{
    VECTOR_EACH (thread, owners->threads) {
        hash_map_put(&owners->by_identity, thread->address, (uintptr_t)thread);
        hash_map_put(&owners->by_identity, thread->owner_id, (uintptr_t)thread);
        for (size_t i = 0; i < MAX_FAST_LOCKS; i++)
            java_owners_add_fast_lock(owners, heap, thread->fast_locks[i], key_of(thread));
    }
}

void java_owners_free(struct java_owners *owners)
{
    hash_map_free(&owners->by_identity);
    vector_free(&owners->fast_locks.list);
    hash_map_free(&owners->initializing);
}

static uint64_t key_by_stack(const struct java_owners *owners, uint64_t address)
{
    VECTOR_EACH (thread, owners->threads)
        if (address >= thread->stack.start && address < thread->stack.end)
            return key_of(thread);
    return 0;
}

/* Up to 23 the word is a JavaThread, or a lock on its stack. Later it is a Java thread's ID. */
static uint64_t monitor_owner(struct java_owners *owners, const struct java_blocker *blocker)
{
    uint64_t word = blocker->owner_word;
    if (!word || word == DEFLATING)
        return 0;
    if (word == ANONYMOUS_OWNER && blocker->stack_locker)
        return key_by_stack(owners, blocker->stack_locker);
    if (word == ANONYMOUS_OWNER)
        return claims_holder(&owners->fast_locks, blocker->object, blocker->epoch) |
               (blocker->is_sound ? 0 : GUESSED);
    const struct java_thread *thread = hash_map_pointer(&owners->by_identity, word);
    return thread                                         ? key_of(thread)
           : jvm_has(owners->model->jvm, THREAD_OWNER_ID) ? word
                                                          : key_by_stack(owners, word);
}

bool java_is_locked_out(struct java_owners *owners, const struct java_thread *thread)
{
    if (thread->blocker.kind != BLOCKER_MONITOR)
        return false;
    uint64_t owner = monitor_owner(owners, &thread->blocker) & ~GUESSED;
    return owner && owner != key_of(thread);
}

static uint64_t key_by_object(const struct java_blocker *blocker)
{
    uint64_t key = blocker->thread.native ? blocker->thread.native : blocker->thread.id;
    return key | (blocker->is_sound ? 0 : GUESSED);
}

static void set_holder(struct java_owners *owners, struct found_task *found, uint64_t key)
{
    owners->link = (struct task_link){key & ~GUESSED, .is_read = !(key & GUESSED)};
    found->holders = &owners->link;
    found->holder_count = owners->link.key != 0;
}

static const char *without_package(const char *name)
{
    const char *start = name;
    for (const char *dot; (dot = strchr(start, '.')) && *start >= 'a' && *start <= 'z';)
        start = dot + 1;
    return start;
}

static void describe_monitor(struct java_owners *owners, const struct java_blocker *blocker,
                             struct found_task *found)
{
    struct arena *arena = owners->walk->tasks->arena;
    struct wait *wait = &found->wait;
    wait_set(wait, WAIT_LOCK, "monitor", NULL);
    wait->address = blocker->monitor;
    wait->evidence = blocker->evidence;
    if (blocker->mirrored)
        wait->object = arena_printf(arena, "%s.class", blocker->mirrored->name);
    else if (blocker->class && blocker->is_sound)
        wait->object = arena_printf(arena, "%s@%" PRIx64, blocker->class->name, blocker->object);
    set_holder(owners, found, monitor_owner(owners, blocker));
}

static void describe_lock(struct java_owners *owners, const struct java_blocker *blocker,
                          struct found_task *found)
{
    struct wait *wait = &found->wait;
    const char *name = blocker->class->name;
    // ReentrantLock$NonfairSync is the lock's inner part.
    int length = (int)(ends_with(name, "Sync") ? strcspn(name, "$") : strlen(name));
    const char *shown = java_is_library(name) ? without_package(name) : name;
    wait_set(wait, WAIT_LOCK, "lock", NULL);
    wait->address = blocker->object;
    wait->object = arena_printf(owners->walk->tasks->arena, "%.*s@%" PRIx64,
                                length - (int)(shown - name), shown, blocker->object);
    // A thread's sleep is better evidence than bytes that a collector may move.
    const struct thread *thread = walk_thread(owners->walk, &found->thread);
    if (found->kind == FOUND_FIBER || (thread && thread_is_halted(thread->state)))
        wait->evidence = blocker->evidence;
    set_holder(owners, found, key_by_object(blocker));
}

static bool describe_class_init(struct java_owners *owners, const struct java_blocker *blocker,
                                struct found_task *found)
{
    if (!blocker->class || !same_string(blocker->class->name, "[I"))
        return false;
    struct jvm *jvm = owners->model->jvm;
    const struct java_class *class =
        java_class_awaited(owners->model, &owners->initializing, blocker->monitor);
    if (!class)
        return false;
    uint64_t initializer = remote_get(&jvm->vm, class->address, CLASS_INITIALIZER);
    struct wait *wait = &found->wait;
    wait_set(wait, WAIT_LOCK, "class initialization",
             "waiting for the initialization of class {object}");
    wait->object = walk_keep(owners->walk, class->name);
    wait->relation = "begun by";
    wait->evidence = (struct evidence){remote_address(&jvm->vm, class->address, CLASS_INITIALIZER),
                                       initializer, WORD};
    set_holder(owners, found, key_of(hash_map_pointer(&owners->by_identity, initializer)));
    return true;
}

bool java_is_library(const char *function)
{
    return starts_with(function, "java.") || starts_with(function, "jdk.") ||
           starts_with(function, "sun.") || starts_with(function, "javax.") ||
           starts_with(function, "com.sun.");
}

/* By any of the stack's functions. */
static const struct wait_form idle_forms[] = {
    {NULL,
     LIST("*.ThreadPoolExecutor.getTask", "*.ForkJoinPool.awaitWork",
          "java.util.TimerThread.mainLoop"),
     .words = "waiting for work in a pool", .traits = WAIT_IDLE},
    {0},
};

/* The outermost of the library's calls is the one that the program has made. */
static void describe_call(struct java_owners *owners, const struct java_blocker *blocker,
                          const struct java_functions *functions, struct found_task *found)
{
    struct wait *wait = &found->wait;
    const struct wait_form *idle = NULL;
    const char *called = NULL;
    bool sleeps = false, is_notify = blocker->kind == BLOCKER_NOTIFY;
    VECTOR_EACH (function, &functions->list) {
        idle = idle ?: wait_form_find(idle_forms, NULL, *function);
        if (!called && !java_is_library(*function) && function > functions->list.items)
            called = without_package(function[-1]);
        sleeps |= !called && strstr(*function, "Thread.sleep");
    }
    wait->detail = called
                       ?: sleeps  ? "Thread.sleep"
                      : is_notify ? "Object.wait"
                                  : "LockSupport.park";
    if (is_notify && blocker->thread.native && same_string(called, "Thread.join")) {
        wait_set(wait, WAIT_TASK, "join", "waiting in {detail}");
        set_holder(owners, found, key_by_object(blocker));
    } else if (sleeps) {
        wait_set(wait, WAIT_TIME, "sleep", "sleeping in {detail}");
    } else if (is_notify) {
        wait_set(wait, WAIT_EVENT, "Object.wait", "waiting in {detail}[ on a {object}]");
        if (!idle && blocker->class && blocker->is_sound &&
            same_string(wait->detail, "Object.wait"))
            wait->object = walk_keep(owners->walk, blocker->class->name);
    } else {
        wait_set(wait, WAIT_EVENT, "park", "parked in {detail}");
    }
    if (idle) {
        wait->words = idle->words;
        wait->traits |= idle->traits;
    }
}

void java_describe_wait(struct java_owners *owners, const struct java_blocker *blocker,
                        const struct java_functions *functions, struct found_task *found)
{
    const char *top = functions->list.count ? functions->list.items[0] : "";
    bool is_parked =
        string_in(top, LIST("jdk.internal.misc.Unsafe.park", "sun.misc.Unsafe.park")) ||
        starts_with(top, "jdk.internal.vm.Continuation.");
    if (blocker->kind == BLOCKER_MONITOR)
        describe_monitor(owners, blocker, found);
    else if (blocker->kind == BLOCKER_NOTIFY && !starts_with(top, "java.lang.Object.wait"))
        describe_class_init(owners, blocker, found);
    else if (is_parked && blocker->class &&
             (blocker->thread.id ||
              starts_with(blocker->class->name, "java.util.concurrent.locks.Reentrant")))
        describe_lock(owners, blocker, found);
    else if (is_parked || blocker->kind == BLOCKER_NOTIFY ||
             starts_with(top, "java.lang.Thread.sleep"))
        describe_call(owners, blocker, functions, found);
}
