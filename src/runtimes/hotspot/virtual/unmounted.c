#include "runtimes/hotspot/virtual/unmounted.h"

#include "base/clock.h"
#include "remote/settled.h"
#include "runtimes/hotspot/virtual/containers.h"

#define BATCH 512
#define PATIENCE_WITH_COLLECTOR (2 * SECOND)
#define WAITER_MONITOR_WORD 4 /* in an ObjectWaiter, which is not published */

struct java_stack {
    const struct script_frame *frames;
    size_t count;
    bool is_whole;
    const void *places; /* that it was made of */
    size_t places_size;
};

struct reading {
    struct java_owners *owners;
    struct java_unmounted *unmounted;
    struct hash_map done; /* by ID */
    struct java_heap heap;
    uint64_t states[JAVA_FIELD_COUNT];
    struct java_places places;
    const uint64_t *objects; /* of the batch at hand */
    struct java_virtual_thread batch[BATCH];
    uint64_t key;     /* of the thread whose locks are being listed */
    const char *loss; /* why some are missing, or NULL */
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
    size_t size = reading->places.list.count * sizeof(void *);
    if (known && known->is_whole == is_whole && known->places_size == size &&
        (!size || !memcmp(known->places, reading->places.list.items, size)))
        return known;
    struct script_frame *frames = arena_alloc(&unmounted->arena, (count + 1) * sizeof(*frames));
    struct java_stack stack = {frames, count, is_whole,
                               arena_copy(&unmounted->arena, reading->places.list.items, size),
                               size};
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

static uint64_t read_in_batch(void *context, size_t item)
{
    struct reading *reading = context;
    struct java_virtual_thread *thread = &reading->batch[item];
    uint64_t object = reading->objects[item];
    *thread = (struct java_virtual_thread){0};
    if (!hash_map_find(&reading->done, java_number(&reading->heap, object, THREAD_ID, WORD)))
        *thread = read_one(reading, object);
    if (!thread->id || thread->state == FIBER_STATE_UNKNOWN)
        return thread->id ? READING_TORN : READING_FINAL;
    const struct java_blocker *blocker = &thread->blocker;
    uint64_t hash = hash_mix(hash_mix(thread->id, thread->state), (uintptr_t)thread->stack);
    return reading_of(hash_mix(hash_mix(hash_mix(hash, blocker->object), blocker->owner_word),
                               blocker->thread.id));
}

static void note_lock(void *argument, uint64_t object)
{
    struct reading *reading = argument;
    java_owners_add_fast_lock(reading->owners, &reading->heap, object, reading->key);
}

static bool take_in_batch(void *context, size_t item, bool is_settled)
{
    struct reading *reading = context;
    struct java_heap *heap = &reading->heap;
    struct java_virtual_thread *thread = &reading->batch[item];
    if (!is_settled)
        *thread = (struct java_virtual_thread){thread->id, .state = FIBER_STATE_UNKNOWN};
    if ((reading->key = thread->id))
        thread->name = java_string(heap, java_reference(heap, reading->objects[item], THREAD_NAME),
                                   reading->owners->walk->tasks->arena);
    if (thread->stack)
        java_each_chunk_lock(heap, reading->objects[item], note_lock, reading);
    return true;
}

/* A collection spoils only the batch at hand, but moves all that are still to be read. */
static uint64_t read_all(void *context, size_t item UNUSED)
{
    struct reading *reading = context;
    struct process *process = reading->owners->model->jvm->process;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    struct java_heap *heap = &reading->heap;
    *heap = java_heap_of(reading->owners->model, &cache.memory);
    reading->loss = "the collector was moving them";
    if (heap->is_collecting)
        return READING_TORN;
    for (enum java_field state = VIRTUAL_NEW; state <= VIRTUAL_TERMINATED; state++)
        reading->states[state] = java_static_int(heap, state);
    AUTO_OWNER(struct java_objects, list) threads = {0};
    VECTOR_EACH (thread, reading->owners->threads)
        vector_push(&threads.list, java_thread_object(heap, thread));
    bool is_torn, is_whole = java_list_virtual_threads(heap, &threads, &is_torn);
    for (size_t at = 0; at < threads.list.count; at += BATCH) {
        if (deadline_passed(process->deadline)) {
            is_whole = false;
            break;
        }
        size_t count = MIN(BATCH, threads.list.count - at);
        reading->objects = threads.list.items + at;
        read_settled((struct settling){read_in_batch, reading, count, &cache, take_in_batch});
        if (!java_heap_is_current(heap))
            return READING_TORN;
        for (const struct java_virtual_thread *thread = reading->batch; count--; thread++) {
            if (thread->id && thread->state != FIBER_DONE &&
                !hash_map_find(&reading->done, thread->id))
                vector_push(&reading->unmounted->list, *thread);
            hash_map_put(&reading->done, thread->id, 0);
        }
    }
    if (!java_heap_is_current(heap))
        return READING_TORN;
    reading->loss = is_whole && !is_torn ? NULL : "time ran out, or their tables are damaged";
    return is_whole && is_torn ? READING_TORN : READING_FINAL;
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
    VECTOR_EACH (thread, owners->threads)
        if (thread->is_carrier)
            hash_map_put(&reading.done, thread->mounted_id, 0);
    read_settled(
        (struct settling){read_all, &reading, 1, .deadline = process->deadline,
                          .patience = process->target->core ? 0 : PATIENCE_WITH_COLLECTOR});
    if (reading.loss)
        warnings_add(owners->walk->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "some virtual threads are missing: %s", reading.loss);
    if (!model->library.at[ROOT_THREADS].offset)
        warnings_add(
            owners->walk->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
            "with jdk.trackAllThreads=false, only the virtual threads of executors are listed");
    vector_sort_by(&unmounted->list, .id);
    hash_map_free(&reading.done);
    vector_free(&reading.places.list);
}

void java_add_unmounted(struct java_owners *owners, const struct java_unmounted *unmounted)
{
    AUTO_OWNER(struct java_functions, list) functions = {0};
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
        wait_may_end(&found.wait, BY_TIMEOUT, thread->is_timed);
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
