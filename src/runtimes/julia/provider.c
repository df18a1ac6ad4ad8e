/* Julia's tasks and compiled code. docs/julia.md says where they are found. */
#include "runtimes/julia/code.h"
#include "runtimes/julia/context.h"
#include "runtimes/julia/heap.h"
#include "runtimes/julia/list.h"
#include "runtimes/julia/waits.h"

#define TYPICAL_STACK_SIZE (2 * KIB)
#define TYPICAL_THREAD_SIZE (64 * KIB)

struct julia {
    struct julia_runtime runtime;
    struct julia_code code;
    bool layout_known;
    struct julia_heap_survey heap;
    struct julia_scheduler scheduler;
    struct julia_waits waits;
};

static void *detect(struct runtime_context *context)
{
    struct module *internal = module_set_named(context->modules, "libjulia-internal");
    if (!internal)
        return NULL;
    struct julia *julia = xcalloc(1, sizeof(*julia));
    julia->runtime.internal = internal;
    julia_code_init(&julia->code, internal, context);
    return julia;
}

static size_t estimate_size(const struct julia *julia, const struct julia_census *census)
{
    size_t size =
        julia->heap.pages.count * JULIA_PAGE_SIZE + census->threads.count * TYPICAL_THREAD_SIZE;
    VECTOR_EACH (task, &census->tasks)
        if (task->started && task->state == JULIA_RUNNABLE)
            size += TYPICAL_STACK_SIZE;
    return size;
}

static size_t prepare(void *state, struct runtime_context *context)
{
    struct julia *julia = state;
    julia->layout_known = julia_runtime_read(&julia->runtime, context);
    if (!julia->layout_known)
        return 0;

    struct julia_values values;
    julia_values_init(&values, &julia->runtime, &context->target->memory);
    julia_scheduler_find(&julia->scheduler, &values);

    struct julia_reader reader;
    struct julia_census census;
    julia_reader_init_live(&reader, context);
    julia_census_start(&census, &julia->runtime, &reader.copier);
    julia_heap_survey(&julia->heap, &census);
    julia_heap_add_tasks(&census, &julia->heap);
    julia_census_add_listed(&census);
    julia_waits_find(&julia->waits, &census, &values);
    size_t size = estimate_size(julia, &census);

    julia_values_free(&values);
    julia_census_free(&census);
    julia_reader_free(&reader);
    return size;
}

/* Run in the stop, this copies all that it needs when it is run again on the snapshot. */
static void take_census(const struct julia *julia, struct copier *copier,
                        struct julia_census *census)
{
    julia_census_start(census, &julia->runtime, copier);
    julia_heap_add_tasks(census, &julia->heap);
    julia_census_add_listed(census);
    if (census->implausible)
        return;
    julia_scheduler_mark(&julia->scheduler, census);
    julia_waits_mark(&julia->waits, census);
    julia_copy_saved_stacks(census);
    julia_census_add_code_types(census);
}

static void copy(const void *state, struct copier *copier)
{
    const struct julia *julia = state;
    if (!julia->layout_known)
        return;
    struct julia_census census;
    take_census(julia, copier, &census);
    julia_census_free(&census);
}

static void add_code(void *state, struct runtime_context *context)
{
    struct julia *julia = state;
    vector_push(&context->sources->list, &julia->code.objects.source);
}

static void list(void *state, struct runtime_context *context, struct tasks *tasks)
{
    const struct julia *julia = state;
    if (!julia->layout_known)
        return;
    struct julia_reader reader;
    struct julia_census census;
    julia_reader_init_snapshot(&reader, context);
    take_census(julia, &reader.copier, &census);
    if (census.implausible)
        julia_warn_unknown_layout(&julia->runtime, context->warnings,
                                  "its threads' records make no sense as they were read");
    else
        julia_list_tasks(&census, &julia->scheduler, context, tasks);
    julia_census_free(&census);
    julia_reader_free(&reader);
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

const struct provider julia_provider = {
    .name = "julia",
    .detect = detect,
    .prepare = prepare,
    .copy = copy,
    .add_code = add_code,
    .list = list,
    .destroy = destroy,
};
