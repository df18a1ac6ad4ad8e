/*
 * A method that suspends moves its state machine into a box, which is also its Task. A collection
 * leaves intact copies of what it moves, so only the boxes that can be reached count.
 */
#include "runtimes/dotnet/async.h"

#include "remote/page_cache.h"
#include "runtimes/awaits.h"
#include "runtimes/dotnet/live_objects.h"

#include <stdio.h>

#define WORD sizeof(uint64_t)
#define MOST_AWAITERS 16
#define MOST_BASES 32
#define IS_COMPLETE 0x1600000
#define IS_GENERIC 0x30
#define CATEGORY_MASK 0xc0000
#define VALUE_TYPE 0x40000
/* The frames of a wait, from the kernel's call up to the program's. */
#define WAIT_DEPTH (4 * KIB)
#define TASKS "System.Threading.Tasks."
#define BUILDERS "System.Runtime.CompilerServices."
#define BOXES BUILDERS "*StateMachineBox`1"

// clang-format off
static const struct wait_form forms[] = {
    AWAIT_FORM(LIST(TASKS "Task.DelayPromise*", "System.Threading.PeriodicTimer*"), WAIT_TIME, "waiting for a delay"),
    AWAIT_FORM(LIST("System.Threading.SemaphoreSlim.*"), WAIT_EVENT, "waiting for a SemaphoreSlim"),
    AWAIT_FORM(LIST("System.Net.Sockets.*"), WAIT_PEER, "waiting for a socket"),
    AWAIT_FORM(LIST("System.Threading.Channels.*"), WAIT_EVENT, "waiting for a channel"),
    AWAIT_FORM(LIST(TASKS "Task.WhenAllPromise*"), WAIT_TASK, "waiting for Task.WhenAll"),
    AWAIT_FORM(LIST(TASKS "*WhenAny*", TASKS "*CompleteOnInvokePromise*"), WAIT_TASK, "waiting for Task.WhenAny"),
    AWAIT_FORM(LIST(TASKS "*", BUILDERS "*"), WAIT_EVENT, "waiting for a task"),
    AWAIT_FORM(LIST("*"), WAIT_EVENT, "waiting[ for a {object}]", .tag = true),
    {0},
};
// clang-format on

/* Offsets are from an object's start, and 0 where there is no such field. */
struct type {
    const char *name;
    const struct wait_form *form;
    uint32_t flags, continuation;            /* of a Task */
    uint32_t machine;                        /* of a box */
    uint64_t machine_type;                   /* 0 where that is a class, as in a debug build */
    uint32_t state, awaiters[MOST_AWAITERS]; /* of a state machine */
};

struct listing {
    struct dotnet *dotnet;
    struct task_walk *walk;
    const struct thread_keys *threads;
    struct page_cache cache;
    struct remote heap;
    struct hash_map types, frames;
    struct arena arena;
    struct awaits *found;
};

static uint32_t inherited_offset(struct listing *listing, uint64_t type, const char *field)
{
    uint32_t offset = 0;
    for (int i = 0; type && !offset && i < MOST_BASES; i++) {
        offset = clr_field_offset(&listing->dotnet->clr, &listing->dotnet->assemblies, type, field);
        type = remote_get(&listing->heap, type, TYPE_PARENT);
    }
    return offset;
}

/* It is the box's last argument. Two counts precede the lists of arguments of a type and its bases.
 */
static uint64_t machine_type_of(const struct remote *heap, uint64_t box)
{
    uint64_t lists = remote_get(heap, box, TYPE_ARGUMENTS),
             counts = remote_word(heap, lists - WORD);
    uint64_t own = remote_word(heap, lists + ((uint16_t)(counts >> 32) - 1) * WORD);
    uint64_t machine = remote_word(heap, own + ((counts >> 48) - 1) * WORD);
    return (remote_get(heap, machine, TYPE_FLAGS) & CATEGORY_MASK) == VALUE_TYPE ? machine : 0;
}

static const struct type *type_at(struct listing *listing, uint64_t address)
{
    struct type *type = hash_map_pointer(&listing->types, address);
    if (type)
        return type;
    struct clr_assemblies *assemblies = &listing->dotnet->assemblies;
    type = arena_alloc(&listing->arena, sizeof(*type));
    hash_map_put(&listing->types, address, (uintptr_t)type);
    type->name =
        clr_name_type(&listing->dotnet->clr, assemblies, address, listing->walk->tasks->arena)
            ?: "";
    type->form = wait_form_find(forms, NULL, type->name);
    type->flags = inherited_offset(listing, address, "m_stateFlags");
    type->continuation = inherited_offset(
        listing, address, type->flags ? "m_continuationObject" : "_continuationState");
    if (string_matches(type->name, LIST(BOXES))) {
        type->machine = inherited_offset(listing, address, "StateMachine");
        type->machine_type = machine_type_of(&listing->heap, address);
    }
    type->state = clr_field_offset(&listing->dotnet->clr, assemblies, address, "<>1__state");
    for (int i = 0; type->state && i < MOST_AWAITERS && (!i || type->awaiters[i - 1]); i++) {
        char name[16];
        snprintf(name, sizeof(name), "<>u__%d", i + 1);
        type->awaiters[i] = clr_field_offset(&listing->dotnet->clr, assemblies, address, name);
    }
    return type;
}

static uint64_t type_address(const struct listing *listing, uint64_t object)
{
    return object % WORD ? 0 : remote_word(&listing->heap, object) & ~(WORD - 1);
}

static uint64_t field_of(const struct listing *listing, uint64_t object, uint32_t offset)
{
    return offset ? remote_word(&listing->heap, object + offset) : 0;
}

/* Only a generic class can be a box, which spares most types the reading of their names. */
static const void *wants(void *context, uint64_t address)
{
    struct listing *listing = context;
    struct arena arena = {0};
    bool is_box = remote_get(&listing->heap, address, TYPE_FLAGS) & IS_GENERIC &&
                  string_matches(clr_name_type(&listing->dotnet->clr, &listing->dotnet->assemblies,
                                               address, &arena),
                                 LIST(BOXES));
    arena_free(&arena);
    return is_box ? type_at(listing, address) : NULL;
}

static const struct logical_frame *frame_at(struct listing *listing, uint64_t machine_type,
                                            uint32_t state)
{
    struct dotnet *dotnet = listing->dotnet;
    uint64_t key = machine_type ^ (uint64_t)state << 48;
    struct logical_frame *frame = hash_map_pointer(&listing->frames, key);
    if (!frame) {
        frame = arena_alloc(&listing->arena, sizeof(*frame));
        *frame = clr_place_of_await(dotnet->process, &dotnet->clr, &dotnet->assemblies,
                                    machine_type, state);
        hash_map_put(&listing->frames, key, (uintptr_t)frame);
    }
    return frame;
}

/* Task.Run, WhenAll and a blocked thread each put an object between a method and those who wait. */
static void follow_continuations(struct listing *listing, uint64_t task, struct await *await)
{
    for (size_t i = 0; i < MOST_FED; i++) {
        task = field_of(listing, task, type_at(listing, type_address(listing, task))->continuation);
        if (!type_address(listing, task) || type_at(listing, type_address(listing, task))->machine)
            return;
        await->fed[i] = task;
    }
}

static void add_box(struct listing *listing, struct await await)
{
    const struct type *box = type_at(listing, type_address(listing, await.key));
    // The offsets in a value count from a header that it does not have.
    uint64_t machine = box->machine_type ? await.key + box->machine - WORD
                                         : field_of(listing, await.key, box->machine);
    uint64_t machine_type = box->machine_type ?: type_address(listing, machine);
    const struct type *fields = type_at(listing, machine_type);
    uint32_t state = (uint32_t)field_of(listing, machine, fields->state);
    if (!box->machine || !fields->state || state > UINT16_MAX ||
        field_of(listing, await.key, box->flags) & IS_COMPLETE)
        return;
    // An awaiter starts with its task, and is cleared when the method goes on.
    for (size_t i = 0; i < MOST_AWAITERS && !await.awaited; i++)
        await.awaited = field_of(listing, machine, fields->awaiters[i]);
    await.frame = frame_at(listing, machine_type, state);
    // A pooled box is wiped when its method ends, and then looks as if it were at its first await.
    if (!await.frame->name.function || (!box->flags && !await.awaited))
        return;
    const struct type *awaited = type_at(listing, type_address(listing, await.awaited));
    await.state = field_of(listing, await.awaited, awaited->flags) & IS_COMPLETE ? FIBER_RUNNABLE
                                                                                 : FIBER_PARKED;
    await.form = awaited->form;
    await.object = awaited->form->tag && *awaited->name ? awaited->name : NULL;
    follow_continuations(listing, await.key, &await);
    vector_push(&listing->found->list, await);
}

static void note_box(void *context, uint64_t box, const void *type UNUSED)
{
    struct listing *listing = context;
    vector_push(&listing->found->list, (struct await){box, box});
}

static void find(void *context, struct heap_search *search, struct awaits *found)
{
    struct listing *listing = context;
    AUTO_OWNER(struct awaits, list) boxes = {0};
    listing->found = &boxes;
    clr_visit_live_objects(&listing->heap, search, listing->walk->reader, listing->threads,
                           &(struct clr_census){wants, note_box, listing});
    page_cache_forget(&listing->cache);
    vector_sort_by(&boxes.list, .key);
    listing->found = found;
    VECTOR_EACH (box, &boxes.list)
        add_box(listing, *box);
}

void clr_add_async_methods(struct dotnet *dotnet, struct task_walk *walk,
                           const struct thread_keys *threads, struct hash_map *chains)
{
    struct listing listing = {dotnet, walk, threads,
                              .heap = {dotnet->clr.layout, &listing.cache.memory}};
    page_cache_init(&listing.cache, &dotnet->process->target->memory);
    add_awaits(dotnet->process, walk,
               &(struct await_source){CLR_LABEL, "async methods", find, &listing}, chains);
    page_cache_free(&listing.cache);
    hash_map_free(&listing.types);
    hash_map_free(&listing.frames);
    arena_free(&listing.arena);
}

/* It waits for an event that it has made the task's continuation. */
uint64_t clr_chain_awaited_by(struct dotnet *dotnet, const struct hash_map *chains,
                              const struct thread *thread)
{
    struct arena names = {0};
    struct span stack = stack_in_use(dotnet->process, thread, &names);
    uint64_t found = 0;
    for (uint64_t at = 0; !found && at < MIN(stack.size, WAIT_DEPTH); at += WORD) {
        uint64_t object = remote_word(&dotnet->clr, stack.start + at);
        const uint64_t *chain = hash_map_find(chains, object);
        const char *type = chain ? clr_name_type(&dotnet->clr, &dotnet->assemblies,
                                                 remote_word(&dotnet->clr, object), &names)
                                 : NULL;
        found = chain && string_matches(type, LIST(TASKS "Task.SetOn*Mres")) ? *chain : 0;
    }
    arena_free(&names);
    return found;
}
