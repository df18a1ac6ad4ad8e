/*
 * Each suspended function has a continuation, which points to its caller's. The innermost has been
 * intercepted by a dispatcher, and as a rule a cancellable continuation waits to resume it.
 */
#include "runtimes/hotspot/kotlin/coroutines.h"

#include "runtimes/awaits.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/kotlin/metadata.h"
#include "runtimes/hotspot/live_objects.h"
#include "runtimes/hotspot/named_fields.h"

#define KOTLIN_LABEL "kotlin"
#define INTERNAL "kotlin.coroutines.jvm.internal."
#define BASE_SYMBOL "kotlin/coroutines/jvm/internal/BaseContinuationImpl"
#define KOTLINX "kotlinx.coroutines."
#define MOST_WRAPPERS 4

// clang-format off
/* By the class of what holds a cancellable continuation, or of its state. */
static const struct wait_form forms[] = {
    AWAIT_FORM(LIST(KOTLINX "*DelayedResumeTask", KOTLINX "ResumeUndispatchedRunnable"), WAIT_TIME, "waiting for a delay"),
    AWAIT_FORM(LIST(KOTLINX "Resume*OnCompletion"), WAIT_TASK, "waiting for a job"),
    AWAIT_FORM(LIST(KOTLINX "AwaitAll$AwaitAllNode"), WAIT_TASK, "waiting for awaitAll"),
    AWAIT_FORM(LIST(KOTLINX "channels.*"), WAIT_EVENT, "waiting for a channel"),
    AWAIT_FORM(LIST(KOTLINX "sync.*"), WAIT_EVENT, "waiting for a Mutex or a Semaphore"),
    AWAIT_FORM(LIST(KOTLINX "selects.*"), WAIT_EVENT, "waiting for a select"),
    {0},
};
static const struct wait_form for_resumption = AWAIT_FORM(NULL, WAIT_EVENT, "waiting to be resumed"),
                              for_children = AWAIT_FORM(NULL, WAIT_TASK, "waiting for its children");
// clang-format on

enum role { ROLE_NONE, FRAME, SCOPE, CANCELLABLE, HOLDER, COMPLETED };

/* Offsets are 0 where there is no such field. */
struct type {
    enum role role;
    const struct java_class *class;
    uint32_t next; /* towards the outermost function */
    uint32_t state, label, intercepted, job, boxed;
    const struct wait_form *form;
    bool is_pending; /* as the state of a cancellable continuation */
};

struct listing {
    const struct java_model *model;
    struct task_walk *walk;
    const struct java_threads *threads;
    struct page_cache cache;
    struct java_heap heap;
    struct hash_map types, places;
    struct hash_map by_frame; /* an index into `found` */
    struct found_words objects;
    struct awaits *found;
    bool is_unsearchable, met_collection;
};

static struct type read_type(struct jvm *jvm, const struct java_class *class)
{
    struct type type = {.class = class};
    if (java_class_matches(class, LIST("kotlinx.atomicfu.AtomicRef")))
        type.boxed = java_inherited_offset(jvm, class, LIST("value"));
    if (!java_class_matches(class,
                            LIST(INTERNAL "*", KOTLINX "*", "kotlin.coroutines.SafeContinuation")))
        return type;
    type.form = wait_form_find(forms, NULL, class->name);
    type.is_pending =
        java_class_matches(class, LIST(KOTLINX "Active", KOTLINX "*CancelHandler*",
                                       KOTLINX "internal.Segment", KOTLINX "*OnCancel"));
    if (java_class_matches(class, LIST(INTERNAL "BaseContinuationImpl"))) {
        type.role = FRAME;
        type.next = java_inherited_offset(jvm, class, LIST("completion"));
        type.label = java_inherited_offset(jvm, class, LIST("label"));
        type.intercepted = java_inherited_offset(jvm, class, LIST("intercepted"));
        return type;
    }
    type.next =
        java_inherited_offset(jvm, class, LIST("uCont", "delegate", "continuation", "cont"));
    type.state = java_inherited_offset(jvm, class, LIST("_state", "_state$volatile", "result"));
    type.job = java_inherited_offset(jvm, class, LIST("job"));
    if (java_class_matches(class,
                           LIST(KOTLINX "CancellableContinuationImpl", "*.SafeContinuation")))
        type.role = CANCELLABLE;
    else if (java_inherited_offset(jvm, class, LIST("uCont")))
        type.role = SCOPE;
    else if (same_string(class->name, INTERNAL "CompletedContinuation"))
        type.role = COMPLETED;
    else if (type.form && type.next)
        type.role = HOLDER;
    return type;
}

static const struct type *type_of_class(struct listing *listing, const struct java_class *class)
{
    struct jvm *jvm = listing->model->jvm;
    const struct type *known = hash_map_pointer(&listing->types, (uintptr_t) class);
    if (!known) {
        struct type type = read_type(jvm, class);
        known = arena_copy(&jvm->arena, &type, sizeof(type));
        hash_map_put(&listing->types, (uintptr_t) class, (uintptr_t)known);
    }
    return known;
}

static const struct type *type_of(struct listing *listing, uint64_t object)
{
    return type_of_class(listing, java_class_of(&listing->heap, object));
}

static uint64_t field(struct listing *listing, uint64_t object, uint32_t offset)
{
    return offset ? java_reference_at(&listing->heap, object + offset) : 0;
}

/* Debian's build of the library keeps it in a box. */
static const struct type *state_of(struct listing *listing, uint64_t object)
{
    uint64_t state = field(listing, object, type_of(listing, object)->state);
    uint32_t boxed = type_of(listing, state)->boxed;
    return type_of(listing, boxed ? field(listing, state, boxed) : state);
}

static const void *wants(void *context, const struct java_class *class)
{
    const struct type *type = type_of_class(context, class);
    return type->role && type->role != COMPLETED ? type : NULL;
}

static void note_object(void *context, uint64_t object, const void *type UNUSED)
{
    vector_push(&((struct listing *)context)->objects.addresses, object);
}

/* The first function's continuation from this object outwards, or 0. */
static uint64_t frame_from(struct listing *listing, uint64_t object)
{
    for (int i = 0; object && i < MOST_WRAPPERS; i++) {
        const struct type *type = type_of(listing, object);
        if (type->role == FRAME)
            return object;
        object = field(listing, object, type->next);
    }
    return 0;
}

static struct await *await_at(struct listing *listing, uint64_t object)
{
    const uint64_t *index = hash_map_find(&listing->by_frame, frame_from(listing, object));
    return index ? &listing->found->list.items[*index] : NULL;
}

static const struct logical_frame *place_of(struct listing *listing, const struct type *type,
                                            uint64_t frame)
{
    struct jvm *jvm = listing->model->jvm;
    uint32_t label = 0;
    if (type->label)
        memory_read_u32(listing->heap.memory.memory, frame + type->label, &label);
    uint64_t key = hash_mix(type->class->address, label);
    const struct logical_frame *known = hash_map_pointer(&listing->places, key);
    if (!known) {
        struct logical_frame place = kotlin_place(jvm, type->class, label);
        known = arena_copy(&jvm->arena, &place, sizeof(place));
        hash_map_put(&listing->places, key, (uintptr_t)known);
    }
    return known;
}

/* A suspending lambda that has never been called has no caller. */
static void add_frame(struct listing *listing, uint64_t frame, const struct type *type)
{
    uint64_t completion = field(listing, frame, type->next);
    uint64_t intercepted = field(listing, frame, type->intercepted);
    if (!completion || type_of(listing, intercepted)->role == COMPLETED)
        return;
    hash_map_put(&listing->by_frame, frame, listing->found->list.count);
    vector_push(&listing->found->list,
                (struct await){frame, .caller = frame_from(listing, completion),
                               .fed = {completion}, .frame = place_of(listing, type, frame),
                               .state = intercepted ? FIBER_RUNNABLE : FIBER_STATE_UNKNOWN});
}

static void note_wait(struct listing *listing, uint64_t object, const struct type *type)
{
    struct await *await = await_at(listing, field(listing, object, type->next));
    const struct type *state = state_of(listing, object);
    const char *state_name = state->class ? state->class->name : "";
    if (!await)
        return;
    if (type->role == SCOPE && ends_with(state_name, "$Finishing")) {
        await->state = FIBER_PARKED;
        await->form = &for_children;
    } else if (type->role == CANCELLABLE &&
               (state->is_pending || ends_with(state_name, ".CoroutineSingletons"))) {
        await->state = FIBER_PARKED;
        await->form = await->form ?: state->form;
    } else if (type->role == HOLDER) {
        // A cancelled wait may still be queued.
        if (!state_of(listing, field(listing, object, type->next))->is_pending)
            return;
        await->form = type->form;
        await->awaited = field(listing, object, type->job);
    }
}

/* One that runs still has the label of its last stop, so only its thread can show it. */
static void drop_running(struct listing *listing, const struct thread *thread)
{
    bool resumes = false;
    VECTOR_EACH (frame, &walk_trace(listing->walk, thread)->frames)
        resumes |= frame->logical &&
                   ends_with(java_frame_function(&listing->walk->tasks->stacks, frame) ?: "",
                             "BaseContinuationImpl.resumeWith");
    struct jvm *jvm = listing->model->jvm;
    struct span stack =
        resumes ? stack_in_use(jvm->process, thread, &jvm->arena) : (struct span){0};
    for (size_t at = 0; at < stack.size; at += WORD) {
        uint64_t word = remote_word(&listing->heap.memory, stack.start + at);
        const uint64_t *index =
            hash_map_find(&listing->by_frame, word)
                ?: hash_map_find(&listing->by_frame,
                                 java_decode_narrow(&listing->heap, (uint32_t)word));
        if (index && listing->found->list.items[*index].state != FIBER_PARKED)
            listing->found->list.items[*index].state = FIBER_RUNNING;
    }
}

/* Keeps the chains whose innermost function waits or is queued. */
static void keep_suspended(struct listing *listing)
{
    struct await *awaits = listing->found->list.items;
    size_t count = listing->found->list.count, kept = 0;
    AUTO_FREE(bool) is_caller = xcalloc(count + 1, sizeof(bool));
    AUTO_FREE(bool) is_kept = xcalloc(count + 1, sizeof(bool));
    for (int round = 0; round < 2; round++) {
        bool *marks = round ? is_kept : is_caller;
        for (size_t i = 0; i < count; i++) {
            bool is_waiting = awaits[i].state == FIBER_PARKED ||
                              (awaits[i].state == FIBER_RUNNABLE && !is_caller[i]);
            if (round ? !is_waiting : awaits[i].state == FIBER_STATE_UNKNOWN)
                continue;
            is_kept[i] |= round;
            for (const uint64_t *at = hash_map_find(&listing->by_frame, awaits[i].caller);
                 at && !marks[*at]; at = hash_map_find(&listing->by_frame, awaits[*at].caller))
                marks[*at] = true;
        }
    }
    bool is_sound = java_heap_is_sound(&listing->heap) && java_heap_is_current(&listing->heap);
    listing->met_collection = !is_sound;
    for (size_t i = 0; i < count; i++) {
        awaits[i].form = awaits[i].form ?: &for_resumption;
        awaits[i].is_doubtful = !is_sound;
        // A scope's function waits for its block, even if that ends a chain of its own.
        if (awaits[i].state != FIBER_PARKED && is_caller[i])
            awaits[i].state = FIBER_PARKED;
        if (is_kept[i])
            awaits[kept++] = awaits[i];
    }
    listing->found->list.count = kept;
}

static void find(void *context, struct heap_search *search, struct awaits *found)
{
    struct listing *listing = context;
    page_cache_forget(&listing->cache);
    listing->heap = java_heap_of(listing->model, &listing->cache.memory);
    listing->found = found;
    listing->is_unsearchable =
        !java_visit_live_objects(&listing->heap, search, listing->threads,
                                 &(struct java_census){wants, note_object, listing});
    vector_sort_by(&listing->objects.addresses, ITSELF);
    VECTOR_EACH (object, &listing->objects.addresses)
        if (type_of(listing, *object)->role == FRAME)
            add_frame(listing, *object, type_of(listing, *object));
    VECTOR_EACH (object, &listing->objects.addresses)
        if (type_of(listing, *object)->role != FRAME)
            note_wait(listing, *object, type_of(listing, *object));
    VECTOR_EACH (thread, listing->threads)
        drop_running(listing, thread->record.thread);
    keep_suspended(listing);
    vector_free(&listing->objects.addresses);
    hash_map_free(&listing->by_frame);
}

struct class_search {
    struct jvm *jvm;
    bool is_found;
};

static void look_for_base(void *argument, uint64_t class)
{
    struct class_search *search = argument;
    const struct remote *vm = &search->jvm->vm;
    uint64_t symbol = search->is_found ? 0 : remote_get(vm, class, CLASS_NAME);
    search->is_found |= remote_get(vm, symbol, SYMBOL_LENGTH) == strlen(BASE_SYMBOL) &&
                        jvm_symbol_is(search->jvm, symbol, BASE_SYMBOL);
}

void kotlin_add_coroutines(const struct java_model *model, struct task_walk *walk,
                           const struct java_threads *threads)
{
    struct jvm *jvm = model->jvm;
    struct class_search base = {jvm};
    if (layout_has_feature(&jvm->layout, FEATURE_OBJECTS))
        java_each_class(jvm, true, look_for_base, &base);
    if (!base.is_found)
        return;
    struct listing listing = {model, walk, threads};
    page_cache_init(&listing.cache, &jvm->process->target->memory);
    add_awaits(jvm->process, walk,
               &(struct await_source){KOTLIN_LABEL, "coroutines", find, &listing}, NULL);
    if (listing.is_unsearchable)
        warnings_add(walk->warnings, WARNING_INCOMPLETE, "fibers_incomplete",
                     "Kotlin's coroutines cannot be listed under ZGC");
    else if (listing.met_collection)
        warnings_add(walk->warnings, WARNING_NOTE, "fibers_incomplete",
                     "the collector may have moved coroutines during the search, so some may be "
                     "missing or listed twice");
    page_cache_free(&listing.cache);
    hash_map_free(&listing.types);
    hash_map_free(&listing.places);
}

/* The JVM's own runtime reads them. */
const struct runtime kotlin_runtime = {
    .info = {.labels = LIST(KOTLIN_LABEL), .noun = "coroutine", .wait_labels = LIST(AWAIT_KIND)},
};
