/* Julia's tasks and compiled code. docs/julia.md says where they are found. */
#include "runtimes/julia/code.h"
#include "runtimes/julia/context.h"
#include "runtimes/julia/heap.h"
#include "runtimes/julia/list.h"
#include "runtimes/julia/waits.h"

#define TYPICAL_STACK_SIZE (2 * KIB)
#define TYPICAL_THREAD_SIZE (64 * KIB)

struct julia {
    struct process *process;
    struct julia_build build;
    struct julia_code code;
    bool layout_known;
    struct julia_heap_survey heap;
    struct julia_scheduler scheduler;
    struct julia_waits waits;
};

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    struct module *internal = module_set_named(process->modules, "libjulia-internal");
    if (!internal)
        return NULL;
    struct julia *julia = xcalloc(1, sizeof(*julia));
    process->listing = MAX(process->listing, LISTS_OWN_TASKS);
    julia->process = process;
    julia->build.internal = internal;
    julia_code_init(&julia->code, internal, process);
    return julia;
}

static size_t estimate_size(const struct julia *julia, const struct julia_inventory *inventory)
{
    size_t size =
        julia->heap.pages.count * JULIA_PAGE_SIZE + inventory->threads.count * TYPICAL_THREAD_SIZE;
    VECTOR_EACH (task, &inventory->tasks)
        if (task->started && task->state == JULIA_RUNNABLE)
            size += TYPICAL_STACK_SIZE;
    return size;
}

static size_t prepare(void *state, struct process *process)
{
    struct julia *julia = state;
    julia->layout_known = julia_build_read(&julia->build, process);
    if (!julia->layout_known)
        return 0;

    struct julia_values values;
    julia_values_init(&values, &julia->build, &process->target->memory);
    julia_scheduler_find(&julia->scheduler, &values);

    AUTO_COPIER struct memory_copier reader;
    struct julia_inventory inventory;
    memory_copier_init(&reader, &process->target->memory, &(struct snapshot){process->target->arch},
                       process->deadline);
    reader.copier.maps = process->maps;
    julia_inventory_start(&inventory, &julia->build, &reader.copier);
    julia_heap_survey(&julia->heap, &inventory, !process->target->core);
    julia_heap_add_tasks(&inventory, &julia->heap, JULIA_PLAIN);
    julia_inventory_add_listed(&inventory);
    julia_waits_find(&julia->waits, &inventory, &values);
    size_t size = estimate_size(julia, &inventory);

    julia_values_free(&values);
    julia_inventory_free(&inventory);
    return size;
}

static void take_inventory(struct julia *julia, struct copier *reader, enum julia_reading reading,
                           struct julia_inventory *inventory)
{
    julia_inventory_start(inventory, &julia->build, reader);
    julia_heap_add_tasks(inventory, &julia->heap, reading);
    julia_inventory_add_listed(inventory);
    if (inventory->implausible)
        return;
    julia_scheduler_mark(&julia->scheduler, inventory);
    julia_waits_mark(&julia->waits, inventory);
    julia_copy_saved_stacks(inventory);
    julia_inventory_add_code_types(inventory);
}

static void gather(void *state, struct task_walk *walk)
{
    struct julia *julia = state;
    struct julia_inventory inventory = {0};
    if (julia->layout_known)
        take_inventory(julia, walk->reader, JULIA_ALL_PAGES, &inventory);
    julia_inventory_free(&inventory);
}

static void copy(void *state, struct task_walk *walk)
{
    struct julia *julia = state;
    if (!julia->layout_known)
        return;
    struct julia_inventory inventory;
    struct julia_values values;
    take_inventory(julia, walk->reader,
                   walk->reader->may_change ? JULIA_NOTE_COLLECTIONS : JULIA_PLAIN, &inventory);
    julia_values_init(&values, &julia->build, &julia->process->target->memory);
    if (inventory.implausible)
        julia_warn_unknown_layout(&julia->build, walk->warnings,
                                  "its threads' records make no sense as they were read");
    else
        julia_add_tasks(&inventory, &julia->scheduler, &values, walk);
    julia_values_free(&values);
    julia_inventory_free(&inventory);
}

static struct code_source *code(void *state, UNUSED const struct instant *instant)
{
    return &((struct julia *)state)->code.objects.source;
}

static void destroy(void *state)
{
    struct julia *julia = state;
    julia_code_free(&julia->code);
    julia_heap_survey_free(&julia->heap);
    julia_scheduler_free(&julia->scheduler);
    julia_waits_free(&julia->waits);
    free(julia);
}

/* Julia gives the files of Base relative paths, and those of programs absolute ones. */
static bool is_library(const struct frame_names *frame)
{
    const char *file = frame->file;
    return file && ends_with(file, ".jl") && (file[0] != '/' || strstr(file, "/share/julia/"));
}

const struct runtime julia_runtime = {
    .info = {.labels = LIST("julia"),
             .noun = "task",
             .wait_labels = LIST("*"),
             .modules = LIST("libjulia.so*", "libjulia-*.so*"),
             .is_library = is_library},
    .detect = detect,
    .prepare = prepare,
    .steps = {.copy = copy, .gather = gather},
    .code = code,
    .destroy = destroy,
};
