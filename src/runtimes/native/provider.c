/* The fibers of a program that does nothing to help: they are found by searching its memory. */
#include "base/text.h"
#include "runtimes/native/census.h"
#include "runtimes/native/copy_plan.h"
#include "runtimes/native/detect.h"
#include "runtimes/native/switch_source.h"
#include "runtimes/registry/registry.h"

#include <errno.h>
#include <inttypes.h>

struct native {
    struct loaded_runtimes runtimes;
    struct code_index index;
    struct switch_source source;
    bool searched;
    struct search search;
    struct copy_plan plan;
};

struct go_check {
    const struct module *module;
    bool is_go;
};

static void check_for_go(void *argument)
{
    struct go_check *check = argument;
    check->is_go = elf_file_section(check->module->file, ".go.buildinfo").size > 0;
}

/* Their own providers list their tasks, and their heaps are large. */
static bool is_julia_or_go(const struct module_set *modules)
{
    struct module *program = module_set_executable(modules);
    struct go_check check = {program, false};
    return module_set_named(modules, "libjulia") ||
           (program && program->file && module_guarded(program, check_for_go, &check) &&
            check.is_go);
}

static void *detect(struct runtime_context *context)
{
    enum fiber_mode mode = context->options->fibers;
    if (mode == FIBERS_NONE)
        return NULL;
    warn_of_unsupported_runtimes(context);
    const struct switch_machine *machine = switch_machine_for(context->target->arch);
    if (!machine ||
        (mode == FIBERS_AUTO && (registry_is_present(context) || is_julia_or_go(context->modules))))
        return NULL;

    struct loaded_runtimes runtimes = {0};
    loaded_runtimes_find(&runtimes, context->modules);
    if (mode == FIBERS_AUTO && !runtimes.some_marked &&
        !modules_can_switch_stacks(machine, context->modules)) {
        vector_free(&runtimes.list);
        return NULL;
    }
    struct native *native = xcalloc(1, sizeof(*native));
    native->runtimes = runtimes;
    code_index_init(&native->index, machine, context);
    return native;
}

static size_t prepare(void *state, struct runtime_context *context)
{
    struct native *native = state;
    native->searched = search_run(&native->search, &native->index);
    if (!native->searched)
        warnings_add(context->warnings, WARNING_INCOMPLETE, "fiber_search_failed",
                     "cannot search for fibers, since the process's pagemap cannot be read: %s",
                     strerror(errno));
    return copy_plan_make(&native->plan, &native->search, context);
}

static void copy(const void *state, struct copier *copier)
{
    const struct native *native = state;
    copy_plan_run(&native->plan, &native->search, &native->index, copier);
}

static void add_code(void *state, struct runtime_context *context)
{
    struct native *native = state;
    switch_source_init(&native->source, &native->index);
    vector_push(&context->sources->list, &native->source.source);
}

static uint64_t in_mib(uint64_t bytes)
{
    return (bytes + MIB - 1) / MIB;
}

static void warn_of_unsearched(const struct search *search, struct runtime_context *context,
                               bool found_some)
{
    enum warning_effect effect = found_some ? WARNING_INCOMPLETE : WARNING_NOTE;
    uint64_t resident = ranges_size(&search->residency.present);
    const char *remedy = !search_has_budget(context) ? "raise --timeout to search it all"
                                                     : "--fibers all searches it all";
    if (search->out_of_time)
        warnings_add(context->warnings, effect, "fiber_search_incomplete",
                     "the search for fibers ran out of time after %" PRIu64 " of %s%" PRIu64
                     " MiB%s, so fibers may be missing; %s",
                     search->searched / MIB, search->residency.cut_short ? "more than " : "",
                     in_mib(resident),
                     search->searched == resident ? ", while it read them a second time" : "",
                     remedy);
    uint64_t swapped = ranges_size(&search->residency.swapped);
    if (swapped)
        warnings_add(context->warnings, effect, "fiber_memory_swapped",
                     "%" PRIu64 " MiB that are swapped out were not searched, so fibers may be "
                     "missing; --fibers all reads them back in",
                     in_mib(swapped));
}

static void warn_of_new_fibers(const struct native *native, struct runtime_context *context)
{
    const struct search *search = &native->search;
    const struct snapshot *snapshot = context->snapshot;
    if (!search->found_slots) {
        warnings_add(context->warnings, WARNING_INCOMPLETE, "fibers_changing",
                     "the first fibers started after the search, so others may be missing; "
                     "dump again");
        return;
    }
    if (native->plan.rest.list.count &&
        (search->target_ran || activity_between(search->before, activity_read(context->target),
                                                snapshot->threads.items, snapshot->threads.count)))
        warnings_add(context->warnings, WARNING_NOTE, "fibers_changing",
                     "the process ran during the search for fibers, so one that it started "
                     "meanwhile may be missing");
}

static void census_free(struct census *census)
{
    ranges_free(&census->freed);
    vector_free(&census->threads);
    vector_free(&census->return_addresses);
    vector_free(&census->contexts);
    vector_free(&census->stacks);
    vector_free(&census->trace.frames);
    hash_map_free(&census->edges);
    hash_map_free(&census->thread_roots);
}

static void list(void *state, struct runtime_context *context, struct tasks *tasks)
{
    struct native *native = state;
    if (!native->searched)
        return;
    size_t earlier = tasks->fibers.count;
    struct census census = {context, tasks, &native->index, &native->runtimes};
    free_chunks_confirm(&native->search.free_chunks, &context->snapshot->bytes.memory,
                        &census.freed);
    // All of a core file is in the snapshot, and only so much of it is worth a second reading.
    census_gather(&census, context->target->core ? &native->plan.if_still : NULL);
    census_choose(&census);
    census_list(&census);

    bool found_some = tasks->fibers.count > earlier;
    warn_of_unsearched(&native->search, context, found_some);
    if (found_some && !native->search.out_of_time && !context->target->core)
        warn_of_new_fibers(native, context);
    if (census.out_of_time)
        warnings_add(context->warnings, WARNING_INCOMPLETE, "fiber_search_incomplete",
                     "time ran out while the fibers were unwound, so some are missing; "
                     "raise --timeout");
    census_free(&census);
}

static void destroy(void *state)
{
    struct native *native = state;
    copy_plan_free(&native->plan);
    search_free(&native->search);
    code_index_free(&native->index);
    vector_free(&native->runtimes.list);
    free(native);
}

const struct provider native_provider = {"native", detect, prepare, copy, add_code, list, destroy};
