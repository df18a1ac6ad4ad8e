#include "runtimes/runtimes.h"

#include "base/clock.h"
#include "runtimes/runtime_list.h"
#include <stdarg.h>
#include <stdio.h>

#define DECLARE(name) extern const struct runtime name;
#define POINT_TO(name) &(name),
EACH_RUNTIME(DECLARE)
const struct runtime *const all_runtimes[] = {EACH_RUNTIME(POINT_TO) NULL};

static bool copies_threads(const struct runtime *runtime)
{
    return runtime->has_threads || runtime->copy_later;
}

bool binary_refuse(struct binary *binary, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(binary->refusal, sizeof(binary->refusal), format, arguments);
    va_end(arguments);
    return true;
}

bool binary_find_layout(struct binary *binary, struct layout *layout,
                        const struct layout_search *search)
{
    struct error *error = layout_find(layout, search);
    if (error)
        binary_refuse(binary, "%s", error->message);
    error_free(error);
    return true;
}

bool binary_is_readable(const struct binary *binary, const struct process *process,
                        const char *language)
{
    if (*binary->refusal)
        warnings_add(process->warnings, WARNING_INCOMPLETE, "runtime_unsupported",
                     "the %s in %s shows only native frames: %s", language, binary->module->path,
                     binary->refusal);
    return !*binary->refusal;
}

/* What a module remembers for one runtime. */
struct loaded {
    uint64_t bias;
    bool is_final, is_ours;
    uint64_t facts[];
};

static void load_binaries(const struct runtime *runtime, struct process *process,
                          struct binaries *binaries)
{
    size_t size = sizeof(struct loaded) + runtime->facts_size;
    AUTO_FREE(struct loaded) fresh = xmalloc(size);
    VECTOR_EACH (module, &process->modules->loaded) {
        struct loaded *known = module_recall(*module, runtime);
        struct binary binary = {*module, fresh->facts};
        if (!known || !known->is_final || known->bias != (*module)->bias) {
            memset(fresh, 0, size);
            fresh->bias = (*module)->bias;
            fresh->is_ours = runtime->load(&binary, process);
            // Past the deadline a module answers nothing.
            fresh->is_final = !*binary.refusal && !deadline_passed(process->deadline);
            known =
                module_remember(*module, runtime, fresh, fresh->is_ours ? size : sizeof(*fresh));
        }
        binary.facts = known->facts;
        if (known->is_ours)
            vector_push(&binaries->list, binary);
    }
}

void runtimes_detect(struct runtimes *runtimes, struct process *process)
{
    runtimes->process = process;
    bool is_64_bit = process->target->arch->word_size == sizeof(uint64_t);
    bool wants_fibers = process->options->fibers != FIBERS_NONE;
    for (const struct runtime *const *each = all_runtimes; *each; each++) {
        const struct runtime *runtime = *each;
        if (!runtime->detect || (!is_64_bit && !runtime->reads_32_bit))
            continue;
        AUTO_OWNER(struct binaries, list) binaries = {0};
        if (runtime->load)
            load_binaries(runtime, process, &binaries);
        void *state =
            !runtime->load || binaries.list.count ? runtime->detect(process, &binaries) : NULL;
        struct walker walker = {wants_fibers || runtime->has_threads ? &runtime->steps : NULL,
                                state, wants_fibers, !copies_threads(runtime)};
        if (state)
            vector_push(&runtimes->found, (struct detected_runtime){runtime, state, walker});
    }
}

static bool takes_part_in_stop(const struct detected_runtime *found)
{
    const struct walk_steps *steps = found->walker.steps;
    return steps && (steps->threads || steps->copy || steps->gather);
}

struct runtime_needs runtimes_prepare(struct runtimes *runtimes, const struct snapshot *snapshot)
{
    struct process *process = runtimes->process;
    struct runtime_needs needs = {0};
    VECTOR_EACH (found, &runtimes->found) {
        const struct runtime *runtime = found->runtime;
        needs.spare_signal = needs.spare_signal ?: runtime->spare_signal;
        if (!takes_part_in_stop(found))
            continue;
        size_t bytes = runtime->prepare ? runtime->prepare(found->state, process) : 0;
        bytes += walker_rehearse(&found->walker, process->target, snapshot, process->deadline);
        *(runtime->copy_later ? &needs.later_bytes : &needs.bytes) += bytes;
        needs.copies = true;
        needs.has_own_frames |= runtime->has_own_frames;
        needs.copies_threads |= copies_threads(runtime);
        needs.copies_later |= runtime->copy_later != NULL;
        needs.has_parked_tasks |= found->walker.has_fibers;
    }
    return needs;
}

void runtimes_copy(void *argument, struct copier *copier, enum copy_scope scope)
{
    struct runtimes *runtimes = argument;
    bool is_of_threads = scope == COPY_THREAD || scope == COPY_INDEX;
    VECTOR_EACH (found, &runtimes->found)
        if (takes_part_in_stop(found) && (!is_of_threads || copies_threads(found->runtime)))
            walker_copy(&found->walker, copier, scope);
}

void runtimes_copy_later(void *argument, struct copier *copier, struct snapshot *snapshot)
{
    struct runtimes *runtimes = argument;
    VECTOR_EACH (found, &runtimes->found)
        if (takes_part_in_stop(found) && found->runtime->copy_later)
            found->runtime->copy_later(found->state, copier, snapshot);
}

void runtimes_recheck(struct runtimes *runtimes, const struct snapshot *snapshot)
{
    struct process *process = runtimes->process;
    if (snapshot_stood_still(snapshot))
        return;
    VECTOR_EACH (found, &runtimes->found)
        if (takes_part_in_stop(found) && found->walker.has_fibers)
            walker_recheck(&found->walker, process->target, snapshot, process->deadline);
}

void runtimes_add_code(const struct runtimes *runtimes, const struct instant *instant,
                       struct code_sources *sources)
{
    VECTOR_EACH (found, &runtimes->found) {
        struct code_source *source =
            found->runtime->code ? found->runtime->code(found->state, instant) : NULL;
        if (source)
            vector_push(&sources->list, source);
    }
}

void runtimes_ask_for_registers(const struct runtimes *runtimes, const struct instant *instant,
                                const struct tasks *tasks)
{
    VECTOR_EACH (found, &runtimes->found)
        if (found->runtime->ask_for_registers)
            found->runtime->ask_for_registers(found->state, instant, tasks);
}

bool runtimes_list(struct runtimes *runtimes, const struct instant *instant, struct tasks *tasks)
{
    struct process *process = runtimes->process;
    VECTOR_EACH (found, &runtimes->found)
        if (found->runtime->frames)
            vector_push(&tasks->visitors,
                        (struct stack_visitor){found->runtime->frames, found->state});
    bool is_torn = false;
    VECTOR_EACH (found, &runtimes->found)
        if (takes_part_in_stop(found) || (found->walker.steps && found->walker.steps->describe))
            is_torn |=
                walker_list(&found->walker, instant, tasks, process->warnings, process->deadline);
    tasks_finish(tasks, instant->snapshot);
    return !is_torn;
}

void runtimes_free(struct runtimes *runtimes)
{
    VECTOR_EACH (found, &runtimes->found) {
        walker_free(&found->walker);
        found->runtime->destroy(found->state);
    }
    vector_free(&runtimes->found);
}
