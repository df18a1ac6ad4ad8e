/* The fibers of a program that does nothing to help: they are found by searching its memory. */
#include "base/text.h"
#include "runtimes/stack_search/detect.h"
#include "runtimes/stack_search/scan/copy_plan.h"
#include "runtimes/stack_search/select/selection.h"
#include "runtimes/stack_search/switch_source.h"

#include <errno.h>
#include <inttypes.h>

struct stack_search {
    struct loaded_libraries libraries;
    struct code_index index;
    struct switch_source source;
    bool searched;
    struct search search;
    struct copy_plan plan;
};

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    enum fiber_mode mode = process->options->fibers;
    if (mode == FIBERS_NONE)
        return NULL;
    const struct switch_machine *machine = switch_machine_for(process->target->arch);
    if (!machine || (mode == FIBERS_AUTO && process->listing != LISTS_NO_TASKS))
        return NULL;

    struct loaded_libraries libraries = {0};
    loaded_libraries_find(&libraries, process->modules);
    if (mode == FIBERS_AUTO && !libraries.some_marked &&
        !modules_can_switch_stacks(machine, process->modules)) {
        vector_free(&libraries.list);
        return NULL;
    }
    struct stack_search *state = xcalloc(1, sizeof(*state));
    state->libraries = libraries;
    code_index_init(&state->index, machine, process);
    return state;
}

static size_t prepare(void *argument, struct process *process)
{
    struct stack_search *state = argument;
    state->searched = search_run(&state->search, &state->index);
    if (!state->searched)
        warnings_add(process->warnings, WARNING_INCOMPLETE, "fiber_search_failed",
                     "cannot search for fibers, since the process's pagemap cannot be read: %s",
                     strerror(errno));
    return copy_plan_make(&state->plan, &state->search, process);
}

static struct code_source *code(void *argument, const struct instant *instant)
{
    struct stack_search *state = argument;
    switch_source_init(&state->source, &state->index, instant->snapshot);
    return &state->source.source;
}

static uint64_t in_mib(uint64_t bytes)
{
    return (bytes + MIB - 1) / MIB;
}

static void warn_of_unsearched(const struct search *search, struct process *process,
                               bool found_some)
{
    enum warning_effect effect = found_some ? WARNING_INCOMPLETE : WARNING_NOTE;
    uint64_t resident = ranges_size(&search->residency.present);
    const char *remedy = !search_has_budget(process) ? "raise --timeout to search it all"
                                                     : "--fibers all searches it all";
    if (search->out_of_time)
        warnings_add(process->warnings, effect, "fiber_search_incomplete",
                     "the search for fibers ran out of time after %" PRIu64 " of %s%" PRIu64
                     " MiB%s, so fibers may be missing; %s",
                     search->searched / MIB, search->residency.cut_short ? "more than " : "",
                     in_mib(resident),
                     search->searched == resident ? ", while it read them a second time" : "",
                     remedy);
    uint64_t swapped = ranges_size(&search->residency.swapped);
    if (swapped)
        warnings_add(process->warnings, effect, "fiber_memory_swapped",
                     "%" PRIu64 " MiB that are swapped out were not searched, so fibers may be "
                     "missing; --fibers all reads them back in",
                     in_mib(swapped));
}

static void warn_of_new_fibers(const struct stack_search *state, const struct snapshot *snapshot,
                               bool found_some)
{
    const struct search *search = &state->search;
    struct process *process = state->index.process;
    if (!search->found_slots && found_some) {
        warnings_add(process->warnings, WARNING_INCOMPLETE, "fibers_changing",
                     "the first fibers started after the search, so others may be missing; "
                     "dump again");
        return;
    }
    bool kept_running = false;
    VECTOR_EACH (thread, &snapshot->threads)
        kept_running |= found_some && thread->state == THREAD_RUNNING && !thread->consistent;
    if (kept_running)
        warnings_add(process->warnings, WARNING_NOTE, "fibers_changing",
                     "a thread kept running while the fibers were copied, so any that it ran or "
                     "started meanwhile may be missing; dump again");
    else if ((state->plan.rest.list.count || !search->found_slots) &&
             (search->target_ran ||
              activity_between(search->before, activity_read(process->target),
                               snapshot->threads.items, snapshot->threads.count)))
        warnings_add(process->warnings, WARNING_NOTE, "fibers_changing",
                     "the process ran during the search for fibers, so one that it started "
                     "meanwhile may be missing");
}

static void selection_free(struct selection *selection)
{
    ranges_free(&selection->freed);
    vector_free(&selection->threads);
    vector_free(&selection->return_addresses);
    vector_free(&selection->slots);
    vector_free(&selection->possible_handles);
    vector_free(&selection->contexts);
    vector_free(&selection->stacks);
    vector_free(&selection->trace.frames);
    key_map_free(&selection->edges);
    hash_map_free(&selection->thread_roots);
}

static void describe(void *argument, struct task_walk *walk)
{
    struct stack_search *state = argument;
    if (!state->searched)
        return;
    const struct instant *instant = walk->instant;
    struct tasks *tasks = walk->tasks;
    struct process *process = state->index.process;
    size_t earlier = tasks->fibers.count;
    struct selection selection = {process, instant->snapshot, instant->unwinder,
                                  tasks,   &state->index,     &state->libraries};
    selection.stood_still = snapshot_stood_still(instant->snapshot);
    free_chunks_confirm(&state->search.free_chunks, &instant->snapshot->bytes.memory,
                        &selection.freed);
    // All of a core file is in the snapshot, and only so much of it is worth a second reading.
    selection_gather(&selection, process->target->core ? &state->plan.if_still : NULL);
    selection_choose(&selection);
    selection_list(&selection);
    walk->moved += selection.moved;

    bool found_some = tasks->fibers.count > earlier;
    warn_of_unsearched(&state->search, process, found_some);
    if (selection_missed_a_stack(&selection))
        walk_warn_of_loss(walk, "fibers_changing",
                          "fibers have run on stacks that are not listed, so some may be missing");
    else if (!state->search.out_of_time && !process->target->core)
        warn_of_new_fibers(state, instant->snapshot, found_some);
    if (selection.out_of_time)
        warnings_add(process->warnings, WARNING_INCOMPLETE, "fiber_search_incomplete",
                     "time ran out while the fibers were unwound, so some are missing; "
                     "raise --timeout");
    selection_free(&selection);
}

static void gather(void *argument, struct task_walk *walk)
{
    struct stack_search *state = argument;
    copy_plan_run(&state->plan, &state->search, &state->index, walk->reader);
}

static void destroy(void *argument)
{
    struct stack_search *state = argument;
    copy_plan_free(&state->plan);
    search_free(&state->search);
    code_index_free(&state->index);
    vector_free(&state->libraries.list);
    free(state);
}

const struct runtime stack_search_runtime = {
    .info.labels =
        LIST("boost", "ucontext", "php", "ruby", "qemu", "tarantool", "state_threads", "native"),
    .detect = detect,
    .prepare = prepare,
    .steps = {.gather = gather, .describe = describe},
    .code = code,
    .destroy = destroy,
};
