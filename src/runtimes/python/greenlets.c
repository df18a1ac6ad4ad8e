#include "runtimes/python/greenlets.h"

#include "base/text.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/fibers.h"
#include "runtimes/python/instances.h"
#include "runtimes/python/library_waits.h"

#define WORD sizeof(uint64_t)
#define RECORD_WORDS 48
#define MAIN_STACK_TOP UINT64_MAX

/* The words that all releases have in a row. The innermost frame object follows soon after. */
struct saved_part {
    uint64_t low;  /* 0 before it starts and after it ends */
    uint64_t top;  /* 0 before it starts */
    uint64_t copy; /* of the lowest bytes, which other greenlets have taken the place of */
    uint64_t copied;
};

/* Where that is differs with greenlet's release and with Python's. */
struct shape {
    size_t saved_part;
    size_t frame_distance;
};

struct record {
    uint64_t words[RECORD_WORDS];
    bool is_inline;
};

/* From greenlet 2 on the object has only a pointer to its record, which points back. */
static bool read_record(struct py_heap *heap, uint64_t object, struct record *record)
{
    const struct py_type *type = py_base_named(heap, object, "greenlet.greenlet");
    uint64_t first = remote_address(&heap->remote, object, OBJECT_FIRST);
    if (!type)
        return false;
    *record = (struct record){.is_inline = object + type->size > first + 3 * WORD};
    uint64_t address = record->is_inline ? first : remote_word(&heap->remote, first + 2 * WORD);
    heap->remote.memory->read(heap->remote.memory, address, record->words, sizeof(record->words));
    if (record->is_inline)
        return py_is_tracked(heap, object);
    for (size_t i = 0; i < RECORD_WORDS; i++)
        if (record->words[i] == object)
            return true;
    return false;
}

static struct saved_part saved_part_at(const struct record *record, size_t at)
{
    const uint64_t *words = &record->words[at];
    return (struct saved_part){words[0], words[1], words[2], words[3]};
}

static bool is_parked(struct saved_part saved)
{
    return saved.low && saved.low < saved.top && saved.copied <= saved.top - saved.low &&
           !saved.copy == !saved.copied;
}

static bool learn_shape(struct py_heap *live, uint64_t object, struct shape *shape)
{
    struct record record;
    if (!read_record(live, object, &record))
        return false;
    size_t distance = record.is_inline ? 7 : 6;
    for (size_t at = 0; at + distance < RECORD_WORDS; at++) {
        struct saved_part saved = saved_part_at(&record, at);
        if (is_parked(saved) && saved.copied && py_is(live, record.words[at + distance], "frame")) {
            *shape = (struct shape){at, distance};
            return true;
        }
    }
    return false;
}

/* From 3.12 on, some links between calls lie on the native stack. */
struct displaced_stack {
    struct memory memory;
    struct memory *rest;
    struct saved_part saved;
};

static size_t read_displaced(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct displaced_stack *view = CONTAINER_OF(self, struct displaced_stack, memory);
    uint64_t offset = address - view->saved.low;
    return view->rest->read(view->rest,
                            offset < view->saved.copied ? view->saved.copy + offset : address,
                            buffer, size);
}

static void read_greenlet(void *argument, struct py_heap *heap, struct py_fiber *fiber)
{
    const struct shape *shape = argument;
    struct record record;
    if (!read_record(heap, fiber->address, &record))
        return;
    struct saved_part saved = saved_part_at(&record, shape->saved_part);
    uint64_t frame = record.words[shape->saved_part + shape->frame_distance];
    // A thread's main greenlet, while it runs, is just that thread.
    if ((!saved.low && saved.top) || (saved.top == MAIN_STACK_TOP && !frame))
        return;
    fiber->state = !saved.top ? FIBER_NEW : frame || saved.copied ? FIBER_PARKED : FIBER_RUNNING;
    fiber->stack_top = saved.top;
    const char *type = py_type_of(heap, fiber->address)->name;
    fiber->name = py_string(heap, py_attribute(heap, fiber->address, "name"));
    if (!fiber->name && (saved.top == MAIN_STACK_TOP || ends_with(type, "Hub")))
        fiber->name = saved.top == MAIN_STACK_TOP ? "main" : "hub";
    if (!frame)
        return;
    struct displaced_stack view = {{read_displaced}, heap->remote.memory, saved};
    heap->remote.memory = &view.memory;
    py_stack_from_call(
        heap, py_has(heap, FRAME_OBJECT_CALL) ? py_get(heap, frame, FRAME_OBJECT_CALL) : frame,
        &fiber->stack);
    heap->remote.memory = view.rest;
}

/* Each greenlet has a root call of its own, which tells whether the thread has switched since. */
static bool is_in_same_greenlet(struct py_world *world, const struct py_thread *thread)
{
    AUTO_OWNER(struct script_stack, calls) now = {0};
    py_stack_of_thread(&world->direct, thread->state, true, &now);
    return !now.is_broken && now.calls.count && thread->stack.calls.count &&
           vector_last(&now.calls)->record == vector_last(&thread->stack.calls)->record;
}

static const struct py_thread *thread_running(struct py_world *world, const struct py_fiber *fiber)
{
    const struct copier *reader = world->walk->reader;
    const struct py_thread *nearest = NULL;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; fiber->state == FIBER_RUNNING && i < world->threads->count; i++) {
        const struct py_thread *thread = &world->threads->items[i];
        uint64_t sp = thread->record.thread->registers.value[reader->arch->sp];
        if (fiber->stack_top - sp < least &&
            maps_find(reader->maps, sp) == maps_find(reader->maps, fiber->stack_top)) {
            least = fiber->stack_top - sp;
            nearest = thread;
        }
    }
    return nearest && !nearest->record.has_moved && is_in_same_greenlet(world, nearest) ? nearest
                                                                                        : NULL;
}

struct types {
    struct py_heap *live;
    struct py_items list;
};

static void note_type(void *argument, uint64_t module)
{
    struct types *types = argument;
    vector_push(&types->list.list,
                (struct py_item){.value = py_attribute(types->live, module, "greenlet")});
}

static bool add_greenlet(struct py_world *world, const struct py_fiber *fiber)
{
    struct found_task found = {.task.runtime = PY_GREENLET_LABEL};
    const struct py_thread *thread = thread_running(world, fiber);
    if (thread)
        found.stack = (struct saved_stack){.root = ROOT_TOP, .extent.end = fiber->stack_top};
    struct py_library_wait library = py_library_wait_of(&world->live, &fiber->stack);
    if (library.form)
        py_word_library_wait(world, &fiber->stack, &library, &found.wait);
    return py_fiber_add(world, fiber, thread, &found);
}

void py_add_greenlets(struct py_world *world)
{
    struct types types = {&world->live};
    py_each_module(world, "greenlet", note_type, &types);
    AUTO_OWNER(struct py_items, list) objects = {0};
    py_find_instances(world, &types.list, "greenlets", &objects);
    vector_free(&types.list.list);
    // Without a greenlet that is parked, none has ever been left.
    struct shape shape;
    bool has_shape = false;
    for (size_t i = 0; !has_shape && i < objects.list.count; i++)
        has_shape = learn_shape(&world->live, objects.list.items[i].value, &shape);
    if (!has_shape)
        return;
    struct py_fibers greenlets = {0};
    py_fibers_read(world, &objects, read_greenlet, &shape, &greenlets);
    VECTOR_EACH (fiber, &greenlets.list)
        if (fiber->state != FIBER_DONE && !add_greenlet(world, fiber))
            break;
    py_fibers_free(&greenlets);
}
