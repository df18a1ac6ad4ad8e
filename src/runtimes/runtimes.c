#include "runtimes/runtimes.h"

#include "runtimes/runtime_list.h"

#define DECLARE(name) extern const struct runtime name;
#define POINT_TO(name) &(name),
EACH_RUNTIME(DECLARE)
const struct runtime *const all_runtimes[] = {EACH_RUNTIME(POINT_TO) NULL};

static bool copies_threads(const struct runtime *runtime)
{
    return runtime->has_threads || runtime->copy_later;
}

void runtimes_detect(struct runtimes *runtimes, struct process *process)
{
    runtimes->process = process;
    bool is_64_bit = process->target->arch->word_size == sizeof(uint64_t);
    bool wants_fibers = process->options->fibers != FIBERS_NONE;
    for (const struct runtime *const *each = all_runtimes; *each; each++) {
        const struct runtime *runtime = *each;
        void *state = runtime->detect && (is_64_bit || runtime->reads_32_bit)
                          ? runtime->detect(process)
                          : NULL;
        if (!state)
            continue;
        struct walker walker = {wants_fibers || runtime->has_threads ? runtime->walk : NULL, state,
                                runtime->follows_pointers, wants_fibers, !copies_threads(runtime)};
        vector_push(&runtimes->found, (struct detected_runtime){runtime, state, walker});
    }
}

static bool takes_part_in_stop(const struct detected_runtime *found)
{
    return found->walker.walk && !found->runtime->reads_afterwards;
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

bool runtimes_list(struct runtimes *runtimes, const struct instant *instant, struct tasks *tasks)
{
    struct process *process = runtimes->process;
    VECTOR_EACH (found, &runtimes->found)
        if (found->runtime->frames)
            vector_push(&tasks->visitors,
                        (struct stack_visitor){found->runtime->frames, found->state});
    bool is_torn = false;
    VECTOR_EACH (found, &runtimes->found)
        if (found->walker.walk)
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
