#include "runtimes/hotspot/virtual/unmounted.h"

#include "base/clock.h"
#include "base/text.h"
#include "runtimes/hotspot/virtual/containers.h"

#define BATCH 512
#define ATTEMPTS_FOR_THE_RESTLESS 4
#define PATIENCE_WITH_COLLECTOR (2 * SECOND)
#define WAITER_MONITOR_WORD 4 /* in an ObjectWaiter, which is not published */

struct java_stack {
    const struct script_frame *frames;
    size_t count;
    bool is_whole;
};

struct reading {
    struct java_owners *owners;
    struct java_unmounted *unmounted;
    struct hash_map done; /* by ID */
    struct java_heap heap;
    uint64_t states[JAVA_FIELD_COUNT];
    struct java_places places;
    uint64_t key; /* of the thread whose locks are being listed */
};

static const struct java_stack *intern_stack(struct reading *reading, bool is_whole)
{
    struct java_unmounted *unmounted = reading->unmounted;
    uint64_t hash = is_whole;
    size_t count = 0;
    VECTOR_EACH (place, &reading->places.list) {
        hash = hash_mix(hash, (uintptr_t)*place);
        count += (*place)->count;
    }
    const struct java_stack *known = hash_map_pointer(&unmounted->stacks, hash);
    if (known)
        return known;
    struct script_frame *frames = arena_alloc(&unmounted->arena, (count + 1) * sizeof(*frames));
    struct java_stack stack = {frames, count, is_whole};
    VECTOR_EACH (place, &reading->places.list)
        for (size_t i = 0; i < (*place)->count; i++)
            *frames++ = (struct script_frame){(*place)->frames[i]};
    known = arena_copy(&unmounted->arena, &stack, sizeof(stack));
    hash_map_put(&unmounted->stacks, hash, (uintptr_t)known);
    return known;
}

static struct java_virtual_thread read_one(struct reading *reading, uint64_t object)
{
    struct java_heap *heap = &reading->heap;
    const uint64_t *states = reading->states;
    uint64_t state = java_number(heap, object, VIRTUAL_STATE, 4);
    struct java_virtual_thread thread = {java_number(heap, object, THREAD_ID, WORD)};
    thread.is_timed = state == states[VIRTUAL_TIMED_PARKED] || state == states[VIRTUAL_TIMED_WAIT];
    bool is_waiting = state == states[VIRTUAL_WAIT] || state == states[VIRTUAL_TIMED_WAIT];
    if (state == states[VIRTUAL_TERMINATED] || java_reference(heap, object, VIRTUAL_CARRIER)) {
        thread.state = state == states[VIRTUAL_TERMINATED] ? FIBER_DONE : FIBER_STATE_UNKNOWN;
        return thread;
    }
    thread.stack = intern_stack(reading, java_read_chunks(heap, object, &reading->places));
    if (is_waiting || state == states[VIRTUAL_BLOCKED]) {
        uint64_t waiter = java_number(heap, object, VIRTUAL_WAITER, WORD);
        thread.blocker = java_monitor_blocker(
            heap, is_waiting ? BLOCKER_NOTIFY : BLOCKER_MONITOR,
            remote_word(&heap->memory, waiter + (uint64_t)WAITER_MONITOR_WORD * WORD));
        thread.blocker =
            thread.blocker.class ? thread.blocker : (struct java_blocker){thread.blocker.kind};
    } else if (state == states[VIRTUAL_PARKED] || thread.is_timed) {
        thread.blocker = java_park_blocker(heap, object);
    }
    thread.state = thread.blocker.kind                              ? FIBER_PARKED
                   : thread.stack->count || !thread.stack->is_whole ? FIBER_RUNNABLE
                                                                    : FIBER_NEW;
    return thread;
}

static bool agree(const struct java_virtual_thread *one, const struct java_virtual_thread *other)
{
    return one->state != FIBER_STATE_UNKNOWN && one->id == other->id &&
           one->state == other->state && one->stack == other->stack &&
           one->blocker.object == other->blocker.object &&
           one->blocker.owner_word == other->blocker.owner_word &&
           one->blocker.thread.id == other->blocker.thread.id;
}

static void note_lock(void *argument, uint64_t object)
{
    struct reading *reading = argument;
    java_owners_add_fast_lock(reading->owners, &reading->heap, object, reading->key);
}

/* False if a collection spoilt it. Counts those that did not rest, unless it is their last chance.
 */
static bool read_batch(struct reading *reading, struct page_cache *cache, const uint64_t *objects,
                       size_t count, bool is_last_chance, size_t *restless)
{
    struct java_unmounted *unmounted = reading->unmounted;
    struct java_heap *heap = &reading->heap;
    AUTO_FREE struct java_virtual_thread *first = xcalloc(count, sizeof(*first));
    for (size_t i = 0; i < count; i++)
        if (!hash_map_find(&reading->done, java_number(heap, objects[i], THREAD_ID, WORD)))
            first[i] = read_one(reading, objects[i]);
    page_cache_forget(cache);
    for (size_t i = 0; i < count; i++) {
        if (!first[i].id)
            continue;
        struct java_virtual_thread second = read_one(reading, objects[i]);
        if (!agree(&first[i], &second))
            first[i] = (struct java_virtual_thread){first[i].id, .state = FIBER_STATE_UNKNOWN};
        first[i].name = java_string(heap, java_reference(heap, objects[i], THREAD_NAME),
                                    reading->owners->walk->tasks->arena);
        reading->key = first[i].id;
        if (first[i].stack)
            java_each_chunk_lock(heap, objects[i], note_lock, reading);
    }
    if (!java_heap_is_current(heap))
        return false;
    for (const struct java_virtual_thread *thread = first; thread < first + count; thread++) {
        if (!thread->id || hash_map_find(&reading->done, thread->id))
            continue;
        if (thread->state == FIBER_STATE_UNKNOWN && !is_last_chance) {
            ++*restless;
            continue;
        }
        hash_map_put(&reading->done, thread->id, 0);
        if (thread->state != FIBER_DONE)
            vector_push(&unmounted->list, *thread);
    }
    return true;
}

enum outcome { READ_ALL, SOME_RESTLESS, COLLECTED, GAVE_UP };

static enum outcome attempt(struct reading *reading, bool is_last_chance)
{
    const struct java_model *model = reading->owners->model;
    struct process *process = model->jvm->process;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    struct java_heap *heap = &reading->heap;
    *heap = java_heap_of(model, &cache.memory);
    if (heap->is_collecting)
        return COLLECTED;
    for (enum java_field state = VIRTUAL_NEW; state <= VIRTUAL_TERMINATED; state++)
        reading->states[state] = java_static_int(heap, state);
    AUTO_VECTOR struct java_objects threads = {0};
    VECTOR_EACH (thread, &reading->owners->threads->list)
        vector_push(&threads.list, java_thread_object(heap, thread));
    bool is_torn, is_whole = java_list_virtual_threads(heap, &threads, &is_torn);
    is_whole &= !is_torn || !is_last_chance;
    size_t restless = is_torn;
    for (size_t at = 0; at < threads.list.count; at += BATCH) {
        if (deadline_passed(process->deadline))
            return GAVE_UP;
        if (!read_batch(reading, &cache, threads.list.items + at,
                        MIN(BATCH, threads.list.count - at), is_last_chance, &restless))
            return COLLECTED;
    }
    return !java_heap_is_current(heap) ? COLLECTED
           : !is_whole                 ? GAVE_UP
           : restless                  ? SOME_RESTLESS
                                       : READ_ALL;
}

void java_read_unmounted(struct java_owners *owners, struct java_unmounted *unmounted)
{
    const struct java_model *model = owners->model;
    struct process *process = model->jvm->process;
    // The JVM loads the class at its start. A scheduler comes with the first virtual thread.
    const struct java_class *class = model->library.at[VIRTUAL_STATE].class;
    if (!class || remote_get(&model->jvm->vm, class->address, CLASS_STATE) <=
                      remote_constant(&model->jvm->vm, CLASS_BEING_INITIALIZED))
        return;
    struct reading reading = {owners, unmounted};
    VECTOR_EACH (thread, &owners->threads->list)
        if (thread->is_carrier)
            hash_map_put(&reading.done, thread->mounted_id, 0);
    int64_t patience = MIN(clock_now() + PATIENCE_WITH_COLLECTOR, process->deadline);
    enum outcome outcome = COLLECTED;
    for (int rounds = 0; outcome == COLLECTED || outcome == SOME_RESTLESS;) {
        outcome = attempt(&reading, rounds + 1 >= ATTEMPTS_FOR_THE_RESTLESS);
        rounds += outcome == SOME_RESTLESS;
        if (outcome == COLLECTED && (process->target->core || deadline_passed(patience)))
            break;
        if (outcome == COLLECTED)
            clock_sleep(MILLISECOND);
    }
    if (outcome != READ_ALL)
        warnings_add(owners->walk->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "some virtual threads are missing: %s",
                     outcome == COLLECTED ? "the collector was moving them"
                                          : "time ran out, or their tables are damaged");
    if (!model->library.at[ROOT_THREADS].offset)
        warnings_add(
            owners->walk->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
            "with jdk.trackAllThreads=false, only the virtual threads of executors are listed");
    vector_sort(&unmounted->list, compare_leading_u64);
    hash_map_free(&reading.done);
    vector_free(&reading.places.list);
}

void java_add_unmounted(struct java_owners *owners, const struct java_unmounted *unmounted)
{
    AUTO_VECTOR struct java_functions functions = {0};
    VECTOR_EACH (thread, &unmounted->list) {
        const struct java_stack *stack = thread->stack;
        struct found_task found = {
            .task = {.runtime = JVM_LABEL,
                     .name = thread->name,
                     .state = thread->state,
                     .certain = stack && !owners->model->loses_moved_objects,
                     .has_sticky = true,
                     .why = stack ? NULL : "it kept running while it was read"},
            .key = thread->id,
            .frames = stack ? stack->frames : NULL,
            .frame_count = stack ? stack->count : 0,
            .frames_missing = stack && !stack->is_whole,
            .is_checked = true,
        };
        functions.list.count = 0;
        for (size_t i = 0; i < found.frame_count; i++)
            vector_push(&functions.list, stack->frames[i].frame.name.function);
        if (thread->blocker.kind)
            java_describe_wait(owners, &thread->blocker, &functions, &found);
        found.wait.timed = thread->is_timed;
        if (!walk_add(owners->walk, &found))
            return;
    }
}

void java_unmounted_free(struct java_unmounted *unmounted)
{
    vector_free(&unmounted->list);
    hash_map_free(&unmounted->stacks);
    arena_free(&unmounted->arena);
}
