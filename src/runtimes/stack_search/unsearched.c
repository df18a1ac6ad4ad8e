/*
 * For a process that is not searched. A thread may be on a fiber all the same: its stack must end
 * where the fiber began, and it shows that detection has missed a runtime.
 */
#include "runtimes/stack_search/switch_source.h"

struct unsearched {
    struct code_index index;
    struct switch_source source;
};

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    const struct switch_machine *machine = switch_machine_for(process->target->arch);
    if (!machine)
        return NULL;
    struct unsearched *state = xcalloc(1, sizeof(*state));
    state->index = (struct code_index){.machine = machine, .process = process};
    return state;
}

/* After the source of a search, if there is one, which then gets all the entries. */
static struct code_source *code(void *state, const struct instant *instant)
{
    struct unsearched *unsearched = state;
    switch_source_init(&unsearched->source, &unsearched->index, instant->snapshot);
    return &unsearched->source.source;
}

static void look_at_stack(void *state, const struct stack_in_progress *stack)
{
    struct unsearched *unsearched = state;
    struct process *process = unsearched->index.process;
    if (stack->thread && !stack->fiber && stack->trace->entry_of == &unsearched->source.source &&
        process->listing != LISTS_ALL_TASKS && process->options->fibers != FIBERS_NONE)
        warnings_add(process->warnings, WARNING_INCOMPLETE, "fibers_not_searched",
                     "a thread is running a fiber, but the process was not searched for others; "
                     "use --fibers all");
}

static void destroy(void *state)
{
    struct unsearched *unsearched = state;
    code_index_free(&unsearched->index);
    free(unsearched);
}

const struct runtime unsearched_runtime = {
    .detect = detect,
    .code = code,
    .frames = look_at_stack,
    .destroy = destroy,
};
