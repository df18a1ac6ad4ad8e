/*
 * No search of the heap is needed, since objects count their references. This follows the sleepers'
 * variables and counts too. An object with more references than that is in others' reach, with all
 * that it refers to, and a Condition that is not can never be notified. To miss a reference only
 * leaves a wait undecided. To count one that is not there would be wrong.
 */
#include "runtimes/python/ownerless/references.h"

#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"
#include "runtimes/python/with_blocks.h"
#include "runtimes/verdicts.h"

#define MOST_OBJECTS 20000
#define MOST_CONTENTS 1000
/* In a type, this far after its flags. */
#define WEAK_LIST_OFFSET_AT 40
#define FIRST_WITHOUT_SHARED_ARGUMENTS 11

struct node {
    uint64_t object; /* 0 for a sleeper, whose node comes at its index */
    uint64_t counted;
    size_t first_edge, end_edge;
    bool escapes;
};

struct search {
    struct py_world *world;
    VECTOR(const struct py_thread *) sleepers;
    /* For the reading at hand. */
    struct py_heap heap;
    VECTOR(struct node) nodes;
    VECTOR(size_t) edges;
    struct hash_map by_object;
    struct py_items items;
};

static uint64_t references_to(struct py_heap *heap, uint64_t object)
{
    return (uint32_t)remote_word(&heap->remote, object);
}

static bool may_lead_on(struct py_heap *heap, uint64_t object)
{
    const struct py_type *type = py_type_of(heap, object);
    return (type->flags & PY_TYPE_IS_CLASS && !(type->flags & PY_TYPE_IS_TYPE)) ||
           string_in(type->name, LIST("dict", "list", "tuple", "set", "cell"));
}

/* A borrowed reference does not count, but leads on all the same. */
static void add_reference(struct search *search, uint64_t object, bool counts)
{
    if (!hash_map_find(&search->by_object, object)) {
        if (search->nodes.count >= MOST_OBJECTS || !may_lead_on(&search->heap, object))
            return;
        hash_map_put(&search->by_object, object, search->nodes.count);
        vector_push(&search->nodes, (struct node){object});
    }
    size_t index = *hash_map_find(&search->by_object, object);
    search->nodes.items[index].counted += counts;
    vector_push(&search->edges, index);
}

/* Up to 3.10 a call's arguments also stay on the caller's stack, in a row. */
static void add_passed_arguments(struct search *search, const struct script_call *callee,
                                 const struct script_call *caller)
{
    struct py_heap *heap = &search->heap;
    const struct py_code *code = py_code_of(caller);
    size_t longest = 0;
    for (size_t first = code->variable_count; first < code->slot_count; first++) {
        size_t count = 0;
        while (count < py_code_of(callee)->variable_count && py_call_slot(heap, callee, count) &&
               py_call_slot(heap, callee, count) == py_call_slot(heap, caller, first + count))
            count++;
        longest = MAX(longest, count);
    }
    for (size_t slot = 0; slot < longest; slot++)
        add_reference(search, py_call_slot(heap, callee, slot), true);
}

/* Anyone can reach a Thread, but only the thread itself uses the arguments that it keeps. */
static void add_start_arguments(struct search *search, const struct script_call *run)
{
    struct py_heap *heap = &search->heap;
    uint64_t arguments = py_attribute(heap, py_call_named(heap, run, "self"), "_args");
    // The call may have a reference to them too, but another Thread would have one more.
    if (references_to(heap, arguments) > 2)
        return;
    for (size_t i = 0; i < MIN(py_length(heap, arguments), MOST_CONTENTS); i++)
        add_reference(search, py_element(heap, arguments, i), true);
}

static void add_frames(struct search *search, const struct script_stack *stack)
{
    struct py_heap *heap = &search->heap;
    VECTOR_EACH (call, &stack->calls) {
        for (size_t slot = 0; slot < py_code_of(call)->variable_count; slot++)
            add_reference(search, py_call_slot(heap, call, slot),
                          py_call_owns_slot(heap, call, slot));
        if (py_call_is(call, "threading.py", "Thread.run"))
            add_start_arguments(search, call);
        else if (heap->build->minor < FIRST_WITHOUT_SHARED_ARGUMENTS &&
                 call != vector_last(&stack->calls) &&
                 !py_call_is(call + 1, "threading.py", "Thread.run"))
            add_passed_arguments(search, call, call + 1);
    }
    AUTO_OWNER(struct py_items, list) managers = {0};
    py_list_managers(heap, stack, &managers);
    VECTOR_EACH (manager, &managers.list)
        add_reference(search, manager->value, true);
}

static void add_contents(struct search *search, uint64_t object)
{
    struct py_heap *heap = &search->heap;
    if (py_is(heap, object, "cell")) {
        add_reference(search, py_get(heap, object, OBJECT_FIRST), true);
        return;
    }
    // What is so widely shared is not the sleepers' alone, and nothing behind it need be counted.
    bool is_instance = py_type_of(heap, object)->flags & PY_TYPE_IS_CLASS;
    if (references_to(heap, object) > MOST_CONTENTS ||
        (!is_instance && py_get(heap, object, OBJECT_SIZE) > MOST_CONTENTS) ||
        py_base_named(heap, object, "Thread") || !py_contents(heap, object, &search->items))
        return;
    VECTOR_EACH (item, &search->items.list)
        add_reference(search, item->value, true);
}

static bool has_weak_references(struct py_heap *heap, uint64_t object)
{
    const struct remote *remote = &heap->remote;
    uint64_t offset =
        remote_word(remote, remote_address(remote, py_type_of(heap, object)->address, TYPE_FLAGS) +
                                WEAK_LIST_OFFSET_AT);
    return offset && remote_word(remote, object + offset);
}

static uint64_t condition_of(struct py_heap *heap, const struct py_thread *thread)
{
    return py_call_named(heap, thread->stack.calls.items, "self");
}

static bool has_escaped(const struct search *search, uint64_t object)
{
    const uint64_t *index = hash_map_find(&search->by_object, object);
    return !index || search->nodes.items[*index].escapes;
}

/* A sleeper that may be woken can pass on all that it has. */
static void spread_escapes(struct search *search)
{
    AUTO_VECTOR(size_t) pending = {0};
    for (size_t i = 0; i < search->nodes.count; i++)
        if (search->nodes.items[i].escapes)
            vector_push(&pending, i);
    do {
        while (pending.count) {
            struct node node = search->nodes.items[pending.items[--pending.count]];
            for (size_t edge = node.first_edge; edge < node.end_edge; edge++) {
                struct node *next = &search->nodes.items[search->edges.items[edge]];
                if (!next->escapes)
                    vector_push(&pending, search->edges.items[edge]);
                next->escapes = true;
            }
        }
        for (size_t i = 0; i < search->sleepers.count; i++) {
            struct node *sleeper = &search->nodes.items[i];
            if (sleeper->escapes ||
                !has_escaped(search, condition_of(&search->heap, search->sleepers.items[i])))
                continue;
            sleeper->escapes = true;
            vector_push(&pending, i);
        }
    } while (pending.count);
}

static void find_unreferenced(struct search *search, struct memory *memory,
                              struct verdicts *verdicts)
{
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, memory);
    struct py_heap *heap = &search->heap;
    *heap = py_heap_of(search->world->live.build, &cache.memory);
    search->nodes.count = search->edges.count = 0;
    for (size_t i = 0; i < search->sleepers.count; i++)
        vector_push(&search->nodes, (struct node){0});
    for (size_t i = 0; i < search->nodes.count; i++) {
        size_t first_edge = search->edges.count;
        if (i < search->sleepers.count)
            add_frames(search, &search->sleepers.items[i]->stack);
        else
            add_contents(search, search->nodes.items[i].object);
        search->nodes.items[i].first_edge = first_edge;
        search->nodes.items[i].end_edge = search->edges.count;
    }
    VECTOR_EACH (node, &search->nodes)
        node->escapes = node->object && (node->counted != references_to(heap, node->object) ||
                                         has_weak_references(heap, node->object));
    spread_escapes(search);
    for (size_t i = 0; i < search->sleepers.count; i++)
        if (!search->nodes.items[i].escapes)
            vector_push(&verdicts->list,
                        (struct verdict_on){i, condition_of(heap, search->sleepers.items[i])});
    hash_map_free(&search->by_object);
    py_heap_free(heap);
}

static bool read_counts(void *search, const struct heap_view *view, struct verdicts *verdicts)
{
    find_unreferenced(search, view->memory, verdicts);
    return true;
}

bool py_wait_is_owed(struct py_world *world, const struct py_thread *thread)
{
    struct py_library_wait wait = py_library_wait_of(&world->live, &thread->stack);
    return wait.form &&
           (string_in(wait.form->kind, LIST("future", "barrier")) ||
            string_matches(py_code_of(wait.call)->name, LIST("*Queue.put", "*Queue.join")));
}

/* As in `threading.Event().wait()`, where the program has kept no reference. */
static bool rests_on_purpose(struct py_world *world, const struct py_thread *thread)
{
    struct py_library_wait wait = py_library_wait_of(&world->live, &thread->stack);
    return !py_wait_is_owed(world, thread) &&
           !py_variable_name(&world->variables, &thread->stack, wait.self);
}

static bool may_be_abandoned(struct py_world *world, const struct py_thread *thread)
{
    const struct wait *wait = py_wait_of(world, thread);
    return wait && !wait_is_timed(wait) && !wait_has(wait, WAIT_IDLE | WAIT_GLOBAL) &&
           !wait->holder_count &&
           py_call_is(thread->stack.calls.items, "threading.py", "Condition.wait");
}

void py_observe_unreferenced(struct py_world *world)
{
    struct search search = {world};
    // Without the GIL, an object's count is in several parts, and some references are not in it.
    VECTOR_EACH (thread, world->threads)
        if (!world->live.build->is_free_threaded && may_be_abandoned(world, thread))
            vector_push(&search.sleepers, thread);
    AUTO_OWNER(struct verdicts, list) verdicts = {0};
    // This needs no list of the process's pages, so a healthy process is spared even that.
    if (search.sleepers.count)
        find_unreferenced(&search, world->live.remote.memory, &verdicts);
    bool any_lost = false;
    VECTOR_EACH (verdict, &verdicts.list)
        any_lost |= !rests_on_purpose(world, search.sleepers.items[verdict->key]);
    verdicts.list.count = 0;
    if (any_lost)
        reach_verdicts(world->process, world->walk, (struct judge){read_counts, &search},
                       &verdicts);
    struct tasks *tasks = world->walk->tasks;
    VECTOR_EACH (verdict, &verdicts.list) {
        const struct py_thread *thread = search.sleepers.items[verdict->key];
        if (!rests_on_purpose(world, thread))
            observe_task(tasks->arena, &tasks->observed,
                         (struct observation){WAIT_IS_ABANDONED, .is_proven = true,
                                              .is_owed = py_wait_is_owed(world, thread)},
                         py_task_id(thread));
    }
    vector_free(&search.sleepers);
    vector_free(&search.nodes);
    vector_free(&search.edges);
    vector_free(&search.items.list);
}
