#include "runtimes/python/asyncio/task_lists.h"

#include "base/clock.h"
#include "remote/settled.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/instances.h"

#define MAX_STEPS_BACK 100000

/* The words of the section .AsyncioDebug. */
enum { PUBLISHED_NODE = 6, PUBLISHED_INTERPRETER_HEAD = 8, PUBLISHED_THREAD_HEAD = 12, PUBLISHED };

struct listing {
    struct py_world *world;
    struct py_items *tasks;
    uint64_t set; /* at hand */
    struct py_items members;
};

/* A set that grows or shrinks moves its members to a new table. */
static uint64_t read_set(void *context, size_t item UNUSED)
{
    struct listing *listing = context;
    struct py_heap *direct = &listing->world->direct;
    uint64_t set = listing->set, table = py_get(direct, set, SET_TABLE),
             mask = py_get(direct, set, SET_MASK);
    return py_members(direct, set, &listing->members) && table == py_get(direct, set, SET_TABLE) &&
                   mask == py_get(direct, set, SET_MASK)
               ? READING_FINAL
               : READING_TORN;
}

static void list_sets(void *argument, uint64_t module)
{
    struct listing *listing = argument;
    struct py_world *world = listing->world;
    for (const char *const *name = LIST("_all_tasks", "_scheduled_tasks", "_eager_tasks"); *name;
         name++) {
        uint64_t set = py_attribute(&world->live, module, *name);
        bool is_weak = py_is(&world->live, set, "WeakSet");
        if (!set)
            continue;
        listing->set = is_weak ? py_attribute(&world->live, set, "data") : set;
        if (!read_settled((struct settling){read_set, listing, 1, .patience = MILLISECOND}))
            py_warn_damage(world, "set of asyncio tasks");
        vector_sort_by(&listing->members.list, .value);
        VECTOR_EACH (member, &listing->members.list)
            vector_push(&listing->tasks->list,
                        (struct py_item){
                            .value = is_weak ? py_get(&world->live, member->value, OBJECT_FIRST)
                                             : member->value});
    }
}

/* A task that ends leaves the ring, so the walk goes back to one that is still in it. */
static void list_ring(struct listing *listing, uint64_t head, uint64_t node_offset)
{
    struct py_world *world = listing->world;
    AUTO_VECTOR(uint64_t) path = {0};
    vector_push(&path, head);
    uint64_t next = remote_word(&world->direct.remote, head);
    for (size_t steps_back = 0; next != head && (next || path.count > 1);) {
        struct {
            uint64_t next, previous;
        } node;
        if (steps_back > MAX_STEPS_BACK || path.count > MAX_TASKS ||
            deadline_passed(world->process->deadline)) {
            py_warn_damage(world, "list of asyncio tasks");
            break;
        }
        if (memory_read(world->direct.remote.memory, next, &node, sizeof(node)) &&
            node.previous == *vector_last(&path)) {
            vector_push(&path, next);
            vector_push(&listing->tasks->list, (struct py_item){.value = next - node_offset});
            next = node.next;
            continue;
        }
        steps_back++;
        path.count -= path.count > 1;
        next = remote_word(&world->direct.remote, *vector_last(&path));
    }
}

/* From 3.14 on each thread has a ring of tasks, and leaves them to the interpreter when it ends. */
static void list_rings(struct listing *listing)
{
    struct py_world *world = listing->world;
    struct module *module = module_set_find_export(world->process->modules, "PyInit__asyncio", NULL)
                                ?: world->live.build->module;
    uint64_t words[PUBLISHED] = {0};
    if (module->file)
        IN_MODULE (module, GUARD_FILE)
            span_copy(elf_file_section(module->file, ".AsyncioDebug"), 0, words, sizeof(words));
    if (!words[PUBLISHED_NODE]) {
        py_warn_damage(world, "list of asyncio tasks");
        return;
    }
    VECTOR_EACH (thread, world->threads)
        if (py_thread_lives(&world->direct, thread))
            list_ring(listing, thread->state + words[PUBLISHED_THREAD_HEAD], words[PUBLISHED_NODE]);
    VECTOR_EACH (interpreter, &world->threads->interpreters)
        list_ring(listing, *interpreter + words[PUBLISHED_INTERPRETER_HEAD], words[PUBLISHED_NODE]);
}

/* In 3.6 the set of tasks is a private variable of the extension. */
static void search_for_tasks(void *argument, uint64_t module)
{
    struct listing *listing = argument;
    struct py_heap *live = &listing->world->live;
    AUTO_OWNER(struct py_items, list) types = {0}, found = {0};
    for (const char *const *name = LIST("Task", "_PyTask"); *name; name++)
        vector_push(&types.list, (struct py_item){.value = py_attribute(live, module, *name)});
    py_find_instances(listing->world, &types, "asyncio tasks", &found);
    VECTOR_EACH (task, &found.list)
        if (py_is_tracked(live, task->value))
            vector_push(&listing->tasks->list, *task);
}

static void note_import(void *argument, uint64_t module)
{
    *(bool *)argument |= module != 0;
}

void py_list_tasks(struct py_world *world, struct py_items *tasks)
{
    struct listing listing = {world, tasks};
    py_each_module(world, "asyncio.tasks",
                   world->live.build->minor >= 7 ? list_sets : search_for_tasks, &listing);
    vector_free(&listing.members.list);
    bool has_native_tasks = false;
    py_each_module(world, "_asyncio", note_import, &has_native_tasks);
    if (has_native_tasks && world->live.build->minor >= 14)
        list_rings(&listing);
}
