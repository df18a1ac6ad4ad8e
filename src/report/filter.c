#include "report/filter.h"

#include "base/hash_map.h"
#include "report/describe.h"
#include "report/fold.h"

struct sieve {
    const regex_t *match; /* or NULL for all */
    const struct report_process *process;
    bool *stack_matches;
    struct hash_map wanted_tids; /* empty for all */
    struct hash_map verdicts;    /* by a string's address: frames share their strings */
};

static bool name_matches(const struct sieve *sieve, const char *name)
{
    return name && regexec(sieve->match, name, 0, NULL, 0) == 0;
}

static bool shared_name_matches(struct sieve *sieve, const char *name)
{
    const uint64_t *known = hash_map_find(&sieve->verdicts, (uintptr_t)name);
    if (known)
        return *known;
    bool matches = name && *name && name_matches(sieve, name);
    hash_map_put(&sieve->verdicts, (uintptr_t)name, matches);
    return matches;
}

/* By what the text report shows of a frame, so that a build directory's name matches nothing. */
static bool has_matching_frame(struct sieve *sieve, const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames)
        if (shared_name_matches(sieve, frame->function) ||
            shared_name_matches(sieve, frame->file ? path_basename(frame->file) : NULL) ||
            shared_name_matches(sieve, frame_home(sieve->process, frame)))
            return true;
    return false;
}

static bool stack_matches(const struct sieve *sieve, int stack)
{
    return stack != NO_STACK && sieve->stack_matches[stack];
}

static bool tid_passes(const struct sieve *sieve, pid_t tid)
{
    return !sieve->wanted_tids.count || hash_map_find(&sieve->wanted_tids, tid);
}

static bool fiber_matches(const struct sieve *sieve, const struct task *fiber)
{
    return !sieve->match || stack_matches(sieve, fiber->stack) ||
           name_matches(sieve, fiber->name) || name_matches(sieve, fiber->entry);
}

static bool thread_matches(const struct sieve *sieve, const struct report_thread *thread)
{
    return !sieve->match || stack_matches(sieve, thread->stack) ||
           stack_matches(sieve, thread->own_stack) || name_matches(sieve, thread->name) ||
           name_matches(sieve, thread->runtime_name) ||
           (thread->fiber != NO_FIBER &&
            fiber_matches(sieve, &sieve->process->fibers.items[thread->fiber]));
}

/* A thread and the fiber on it stay or go together. */
static void remove_tasks(struct report_process *process, const struct sieve *sieve)
{
    AUTO_FREE(bool) carried = xcalloc(process->fibers.count + 1, sizeof(*carried));
    size_t kept = 0;
    VECTOR_EACH (thread, &process->threads) {
        if (!tid_passes(sieve, thread->tid) || !thread_matches(sieve, thread))
            continue;
        if (thread->fiber != NO_FIBER)
            carried[thread->fiber] = true;
        process->threads.items[kept++] = *thread;
    }
    process->threads_filtered_out += process->threads.count - kept;
    process->threads.count = kept;

    AUTO_FREE(int) new_index = xcalloc(process->fibers.count + 1, sizeof(*new_index));
    kept = 0;
    for (size_t i = 0; i < process->fibers.count; i++) {
        const struct task *fiber = &process->fibers.items[i];
        new_index[i] = (int)kept;
        if (carried[i] || (tid_passes(sieve, fiber->tid) && fiber_matches(sieve, fiber)))
            process->fibers.items[kept++] = *fiber;
    }
    process->fibers_filtered_out += process->fibers.count - kept;
    process->fibers.count = kept;
    VECTOR_EACH (thread, &process->threads)
        if (thread->fiber != NO_FIBER)
            thread->fiber = new_index[thread->fiber];
}

/* Moves a stack from `old` to `process` at its first use, and points the reference there. */
static void keep_stack(struct report_process *process, struct report_stack *old,
                       struct hash_map *moved, int *stack)
{
    if (*stack == NO_STACK)
        return;
    if (!hash_map_find(moved, *stack)) {
        hash_map_put(moved, *stack, process->stacks.count);
        vector_push(&process->stacks, old[*stack]);
        old[*stack] = (struct report_stack){0};
    }
    *stack = (int)*hash_map_find(moved, *stack);
}

static void remove_unused_stacks(struct report_process *process)
{
    AUTO_FREE(struct report_stack) old = process->stacks.items;
    size_t old_count = process->stacks.count;
    process->stacks.items = NULL;
    vector_free(&process->stacks);

    struct hash_map moved = {0};
    VECTOR_EACH (thread, &process->threads) {
        keep_stack(process, old, &moved, &thread->stack);
        keep_stack(process, old, &moved, &thread->own_stack);
    }
    VECTOR_EACH (fiber, &process->fibers)
        keep_stack(process, old, &moved, &fiber->stack);
    for (size_t i = 0; process->profile && i < process->profile->place_count; i++)
        keep_stack(process, old, &moved, &process->profile->places[i].stack);
    for (size_t i = 0; process->profile && i < process->profile->stall_count; i++)
        keep_stack(process, old, &moved, &process->profile->stalls[i].stack);
    hash_map_free(&moved);
    for (size_t i = 0; i < old_count; i++)
        vector_free(&old[i].frames);
}

static struct sieve sieve_new(const struct report_process *process, const regex_t *match)
{
    struct sieve sieve = {match, process, xcalloc(process->stacks.count + 1, sizeof(bool))};
    for (size_t i = 0; match && i < process->stacks.count; i++)
        sieve.stack_matches[i] = has_matching_frame(&sieve, &process->stacks.items[i]);
    return sieve;
}

static void sieve_free(struct sieve *sieve)
{
    free(sieve->stack_matches);
    hash_map_free(&sieve->wanted_tids);
    hash_map_free(&sieve->verdicts);
}

static void select_tasks(struct report_process *process, const struct report_filter *filter)
{
    struct sieve sieve = sieve_new(process, filter->match);
    VECTOR_EACH (tid, &filter->tids)
        hash_map_put(&sieve.wanted_tids, *tid, true);
    remove_tasks(process, &sieve);
    remove_unused_stacks(process);
    sieve_free(&sieve);
}

void find_matching_tasks(const struct report *report, int index, const regex_t *match,
                         struct key_map *found)
{
    const struct report_process *process = &report->processes.items[index];
    struct sieve sieve = sieve_new(process, match);
    VECTOR_EACH (thread, &process->threads)
        if (thread_matches(&sieve, thread))
            key_map_put(found, task_key(index, thread->tid, NULL), true);
    VECTOR_EACH (fiber, &process->fibers)
        if (fiber_matches(&sieve, fiber))
            key_map_put(found, task_key(index, 0, fiber->id), true);
    sieve_free(&sieve);
}

static size_t keep_refs(struct task_ref *refs, size_t count, const int *new_index)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        refs[kept] = refs[i];
        refs[kept].process = new_index[refs[i].process];
        kept += refs[kept].process >= 0;
    }
    return kept;
}

/* Those that a finding names stay, and so does the first if none would. */
static void remove_empty_processes(struct report *report)
{
    AUTO_FREE(int) new_index = xcalloc(report->processes.count + 1, sizeof(*new_index));
    bool any_stays = false;
    VECTOR_EACH (finding, &report->findings) {
        const struct task_ref *first = finding_first_task(finding);
        for (size_t i = 0; first && i < MAX(finding->task_count, 1); i++)
            new_index[first[i].process] = any_stays = true;
    }
    for (size_t i = 0; i < report->processes.count; i++)
        any_stays |= new_index[i] |=
            report->processes.items[i].threads.count || report->processes.items[i].fibers.count;
    new_index[0] |= !any_stays;
    size_t kept = 0;
    for (size_t i = 0; i < report->processes.count; i++) {
        struct report_process *process = &report->processes.items[i];
        // The frame that was sought may be among those that are missing.
        if (new_index[i] || warnings_incomplete(&process->warnings)) {
            new_index[i] = (int)kept;
            report->processes.items[kept++] = *process;
        } else {
            new_index[i] = -1;
            report_process_free(process);
        }
    }
    report->processes.count = kept;
    VECTOR_EACH (finding, &report->findings) {
        keep_refs(finding->tasks, finding->task_count, new_index);
        finding->blocked_count = keep_refs(finding->blocked, finding->blocked_count, new_index);
    }
}

void report_apply_filter(struct report *report, const struct report_filter *filter)
{
    VECTOR_EACH (process, &report->processes) {
        if (filter->tids.count || filter->match)
            select_tasks(process, filter);
        VECTOR_EACH (stack, &process->stacks)
            stack_trim(stack, filter->max_frames);
    }
    if (filter->match)
        remove_empty_processes(report);
}
