/* The fibers that a program publishes through <stackdump/registry.h>. */
#include "runtimes/published/published_task.h"
#include "runtimes/published/registry_notes.h"

#define STACKDUMP_REGISTRY_LAYOUT_ONLY
#include <stackdump/registry.h>

#include <inttypes.h>

#define MAX_REGISTRIES 100000
#define MAX_RECORD_SIZE 4096
#define MAX_STRING 128

_Static_assert((int)STACKDUMP_FIBER_NEW == STACKDUMP_TASK_NEW &&
                   (int)STACKDUMP_FIBER_FAILED == STACKDUMP_TASK_FAILED,
               "both headers number the states alike");

/* The sizes in the first release. Fields added later must be checked against the stored sizes. */
#define FIRST_REGISTRY_SIZE 32
#define FIRST_FIBER_SIZE 120
_Static_assert(sizeof(struct stackdump_registry) == FIRST_REGISTRY_SIZE &&
                   sizeof(struct stackdump_fiber) == FIRST_FIBER_SIZE,
               "a new field must not be read from older programs");

struct reader {
    struct task_walk *walk;
    struct hash_map seen; /* the addresses of records */
    bool ended;
};

/* The header's pointers are the target's. */
static uint64_t address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static const char *read_string(struct reader *reader, const char *pointer, char *buffer)
{
    struct memory *memory = &reader->walk->reader->memory;
    bool readable = pointer && memory_read_string(memory, address_of(pointer), buffer, MAX_STRING);
    return readable ? buffer : NULL;
}

static void report_damage(struct reader *reader, const char *list, const char *damage,
                          uint64_t address)
{
    walk_warn_of_loss(reader->walk, "registry_corrupt",
                      "the list of %s %s at %#" PRIx64 ", so fibers may be missing", list, damage,
                      address);
}

/* Reads the next record of a list. `list` names it for a warning. */
static bool read_record(struct reader *reader, const char *list, uint64_t address, void *record,
                        size_t size)
{
    if (hash_map_find(&reader->seen, address)) {
        report_damage(reader, list, "runs in a cycle", address);
        return false;
    }
    hash_map_put(&reader->seen, address, 0);
    if (address % sizeof(uint64_t) ||
        !memory_read(&reader->walk->reader->memory, address, record, size)) {
        report_damage(reader, list, "has a broken link", address);
        return false;
    }
    return true;
}

static void read_holder(struct reader *reader, const struct stackdump_fiber *record,
                        struct stackdump_task *task)
{
    uint64_t holder;
    if (!record->wait_holder ||
        !memory_read_u64(&reader->walk->reader->memory, address_of(record->wait_holder), &holder))
        return;
    if (record->wait_flags & STACKDUMP_WAIT_FOR_THREAD)
        task->wait_holder_thread = (int64_t)holder;
    else
        task->wait_holder = holder;
}

static void visit_fiber(struct reader *reader, const char *runtime,
                        const struct stackdump_fiber *record)
{
    char name[MAX_STRING], kind[MAX_STRING], object[MAX_STRING];
    struct published_task published = {
        .runtime = runtime,
        .stack_start = address_of(record->stack),
        .exact_pc = true,
        .own_stack = record->thread != 0,
        .task =
            {
                .state = record->state,
                .id = record->id,
                .name = read_string(reader, record->name, name),
                .thread = record->thread,
                .pc = record->pc,
                .sp = record->sp,
                .fp = record->fp,
                .stack_end = address_of(record->stack) + record->stack_size,
            },
    };
    struct stackdump_task *task = &published.task;
    /* The stack of a fiber that has ended may be another's by now. */
    if (record->state == STACKDUMP_FIBER_DONE || record->state == STACKDUMP_FIBER_FAILED)
        task->sp = published.stack_start = 0;
    if (record->state == STACKDUMP_FIBER_PARKED && record->wait_kind) {
        task->wait_kind = read_string(reader, record->wait_kind, kind);
        task->wait_name = read_string(reader, record->wait_name, object);
        task->wait_address = address_of(record->wait_object);
        task->flags = record->wait_flags & STACKDUMP_WAIT_TIMED ? STACKDUMP_TASK_WAIT_TIMED : 0;
        read_holder(reader, record, task);
    }
    reader->ended = !add_published_task(reader->walk, &published);
}

/* Chance bytes seldom pass. A state that a later version adds has a small number. */
static bool is_plausible(const struct stackdump_fiber *record)
{
    return record->state > 0 && record->state < 64 && record->thread >= 0 &&
           record->stack_size < (UINT64_C(1) << 40) && (record->id || record->thread);
}

static void walk_fibers(struct reader *reader, const struct stackdump_registry *registry)
{
    char buffer[MAX_STRING], list[MAX_STRING + 16];
    const char *runtime = read_string(reader, registry->runtime, buffer) ?: "registry";
    stpcpy(stpcpy(list, runtime), "'s fibers");
    struct stackdump_fiber record = {.next = registry->first};
    while (record.next && !reader->ended) {
        uint64_t address = address_of(record.next);
        if (!read_record(reader, list, address, &record, sizeof(record)))
            return;
        if (!is_plausible(&record)) {
            report_damage(reader, list, "has an overwritten record", address);
            return;
        }
        visit_fiber(reader, runtime, &record);
    }
}

static void walk_root(struct reader *reader, uint64_t root)
{
    static const char list[] = "fiber registries";
    uint64_t address;
    if (!read_record(reader, list, root, &address, sizeof(address)))
        return;
    for (size_t count = 0; address && !reader->ended; count++) {
        struct stackdump_registry registry;
        if (!read_record(reader, list, address, &registry, sizeof(registry)))
            return;
        if (registry.size < FIRST_REGISTRY_SIZE || registry.size > MAX_RECORD_SIZE ||
            registry.fiber_size < FIRST_FIBER_SIZE || registry.fiber_size > MAX_RECORD_SIZE ||
            count == MAX_REGISTRIES) {
            report_damage(reader, list, "has an overwritten record", address);
            return;
        }
        walk_fibers(reader, &registry);
        address = address_of(registry.next);
    }
}

static void walk_registries(void *state, struct task_walk *walk)
{
    const struct registry_roots *roots = state;
    struct reader reader = {walk};
    VECTOR_EACH (root, &roots->addresses)
        walk_root(&reader, *root);
    hash_map_free(&reader.seen);
}

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    struct registry_roots roots = {0};
    if (process->options->fibers != FIBERS_NONE)
        registry_roots_find(process->modules, &roots);
    VECTOR_EACH (root, &roots.addresses) {
        uint64_t first;
        if (memory_read_u64(&process->target->memory, *root, &first) && first)
            process->listing = LISTS_ALL_TASKS;
    }
    return roots.addresses.count ? memcpy(xmalloc(sizeof(roots)), &roots, sizeof(roots)) : NULL;
}

static void destroy(void *state)
{
    struct registry_roots *roots = state;
    vector_free(&roots->addresses);
    free(roots);
}

const struct runtime registry_runtime = {
    .detect = detect,
    .steps = {.copy = walk_registries, .follows_pointers = true},
    .destroy = destroy,
};
