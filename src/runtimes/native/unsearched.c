/*
 * For a process that is not searched. A thread may be on a fiber all the same: its stack must end
 * where the fiber began, and it shows that detection has missed a runtime.
 */
#include "runtimes/native/switch_source.h"
#include "runtimes/registry/registry.h"

struct unsearched {
    struct code_index index;
    struct switch_source source;
};

static void *detect(struct runtime_context *context)
{
    const struct switch_machine *machine = switch_machine_for(context->target->arch);
    if (!machine)
        return NULL;
    struct unsearched *state = xcalloc(1, sizeof(*state));
    state->index = (struct code_index){.machine = machine, .context = context};
    return state;
}

/* After the source of a search, if there is one, which then gets all the entries. */
static void add_code(void *state, struct runtime_context *context)
{
    struct unsearched *unsearched = state;
    switch_source_init(&unsearched->source, &unsearched->index);
    vector_push(&context->sources->list, &unsearched->source.source);
}

static void list(void *state, struct runtime_context *context, struct tasks *tasks)
{
    struct unsearched *unsearched = state;
    VECTOR_EACH (thread, &tasks->threads)
        if (thread->trace.entry_of == &unsearched->source.source && thread->fiber == NO_FIBER &&
            !registry_is_present(context))
            warnings_add(context->warnings, WARNING_INCOMPLETE, "fibers_not_searched",
                         "a thread is running a fiber, but the process was not searched for "
                         "others; use --fibers all");
}

static void destroy(void *state)
{
    struct unsearched *unsearched = state;
    code_index_free(&unsearched->index);
    free(unsearched);
}

const struct provider unsearched_provider = {
    .name = "unsearched",
    .detect = detect,
    .add_code = add_code,
    .list = list,
    .destroy = destroy,
};
