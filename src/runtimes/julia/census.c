#include "runtimes/julia/census.h"

#define MAX_THREADS INT16_MAX
#define MAX_LIVE_TASKS 10000000
#define MAX_ROOT_CALLERS_SIZE (8 * MIB)
#define WORD sizeof(uint64_t)

static size_t thread_record_size(const struct julia_runtime *runtime)
{
    size_t size = 0;
    for (size_t i = PTLS_TID; i <= PTLS_POOLS; i++)
        if (i <= PTLS_LIVE_ITEMS || i >= PTLS_PAGES)
            size = MAX(size, runtime->members[i].offset + runtime->members[i].size);
    return size;
}

static void states_from_list(struct julia_census *census, struct julia_batch *states)
{
    const struct julia_runtime *runtime = census->runtime;
    struct memory *memory = &census->copier->memory;
    uint32_t count;
    uint64_t list;
    if (!memory_read_u32(memory, runtime->thread_count, &count) || count > MAX_THREADS ||
        !memory_read_u64(memory, runtime->all_thread_states, &list)) {
        census->lists_cut = true;
        return;
    }
    struct span pointers = julia_copy(census->copier, list, count * WORD);
    census->lists_cut |= pointers.size != count * WORD;
    for (size_t at = 0; at < pointers.size; at += WORD)
        if (layout_word(pointers, at))
            julia_batch_add(states, layout_word(pointers, at), thread_record_size(runtime));
}

/* For a build without a symbol table. A thread that is in the middle of a switch is missed. */
static void states_from_threads(struct julia_census *census, struct julia_batch *states)
{
    const struct julia_runtime *runtime = census->runtime;
    struct copier *copier = census->copier;
    for (size_t i = 0; runtime->tls_offset && i < copier->thread_count; i++) {
        const struct thread *thread = &copier->threads[i];
        uint64_t gcstack;
        if (thread->kernel_worker || !thread->thread_pointer ||
            !memory_read_u64(&copier->memory, thread->thread_pointer + runtime->tls_offset,
                             &gcstack) ||
            !gcstack)
            continue;
        uint64_t task = gcstack - runtime->members[TASK_GCSTACK].offset;
        uint64_t state = julia_read(runtime, TASK_PTLS, &copier->memory, task);
        if (state)
            julia_batch_add(states, state, thread_record_size(runtime));
    }
    uint32_t count;
    census->lists_cut |= !memory_read_u32(&copier->memory, runtime->thread_count, &count) ||
                         states->ranges.count < count;
}

static void add_thread(struct julia_census *census, struct span record)
{
    const struct julia_runtime *runtime = census->runtime;
    uint64_t base = julia_get(runtime, PTLS_STACKBASE, record);
    uint64_t size = julia_get(runtime, PTLS_STACKSIZE, record);
    struct julia_thread thread = {
        .record = record,
        .index = (int16_t)julia_get(runtime, PTLS_TID, record),
        .current_task = julia_get(runtime, PTLS_CURRENT_TASK, record),
        .root_task = julia_get(runtime, PTLS_ROOT_TASK, record),
        .thread_pointer = julia_get(runtime, PTLS_SYSTEM_ID, record),
        .shared_stack = {base - MIN(size, base), base},
    };
    // An adopted thread that has ended leaves its record behind, with its tasks and pages.
    if (!thread.current_task)
        thread.root_task = thread.thread_pointer = 0;
    census->implausible |= thread.index < 0;
    vector_push(&census->threads, thread);
}

void julia_census_start(struct julia_census *census, const struct julia_runtime *runtime,
                        struct copier *copier)
{
    *census = (struct julia_census){.runtime = runtime, .copier = copier};
    AUTO_BATCH struct julia_batch states = {0};
    if (runtime->all_thread_states)
        states_from_list(census, &states);
    else
        states_from_threads(census, &states);
    census->lists_cut |= !julia_batch_run(&states, copier);
    for (size_t i = 0; i < states.ranges.count; i++)
        if (states.spans[i].size)
            add_thread(census, states.spans[i]);
}

static const struct julia_thread *thread_by_index(const struct julia_census *census, int index)
{
    if (index < 0)
        return NULL;
    if ((size_t)index < census->threads.count && census->threads.items[index].index == index)
        return &census->threads.items[index];
    VECTOR_EACH (thread, &census->threads)
        if (thread->index == index)
            return thread;
    return NULL;
}

struct julia_task *julia_census_find(const struct julia_census *census, uint64_t address)
{
    const uint64_t *index = hash_map_find(&census->task_index, address);
    return index ? &census->tasks.items[*index] : NULL;
}

static struct address_range stack_extent(const struct julia_runtime *runtime,
                                         const struct julia_task *task)
{
    if (task->copies_stack)
        return task->thread ? task->thread->shared_stack : (struct address_range){0};
    uint64_t start = julia_get(runtime, TASK_STKBUF, task->record);
    uint64_t end = start + julia_get(runtime, TASK_BUFSZ, task->record);
    return start && start < end ? (struct address_range){start, end} : (struct address_range){0};
}

uint64_t julia_stored_address(const struct julia_runtime *runtime, const struct julia_task *task,
                              uint64_t address)
{
    if (!task->copies_stack || task->is_current)
        return address;
    return julia_get(runtime, TASK_STKBUF, task->record) +
           julia_get(runtime, TASK_COPY_STACK, task->record) - (task->extent.end - address);
}

bool julia_census_add(struct julia_census *census, struct span cell, bool from_heap)
{
    const struct julia_runtime *runtime = census->runtime;
    size_t size = runtime->members[TASK_WHOLE].size;
    if (cell.size < JULIA_HEADER_SIZE + size ||
        (layout_word(cell, 0) & JULIA_TAG_MASK) != runtime->task_tag)
        return false;
    struct span record = {cell.start + JULIA_HEADER_SIZE, size, cell.bytes + JULIA_HEADER_SIZE};
    if (julia_census_find(census, record.start))
        return true;
    struct julia_task task = {
        .address = record.start,
        .record = record,
        .state = MIN(julia_get(runtime, TASK_STATE, record), JULIA_STATE_UNKNOWN),
        .started = julia_get(runtime, TASK_STARTED, record),
        .from_heap = from_heap,
        .thread = thread_by_index(census, (int16_t)julia_get(runtime, TASK_TID, record)),
        .copies_stack = julia_get(runtime, TASK_COPY_STACK, record) != 0,
    };
    task.extent = stack_extent(runtime, &task);
    hash_map_put(&census->task_index, task.address, census->tasks.count);
    vector_push(&census->tasks, task);
    return true;
}

/* Confirms a task that is known, or else asks for its record. */
static void want_task(struct julia_census *census, uint64_t address, struct julia_batch *cells)
{
    struct julia_task *task = julia_census_find(census, address);
    if (task)
        task->from_heap = false;
    else if (address)
        julia_batch_add(cells, address - JULIA_HEADER_SIZE,
                        JULIA_HEADER_SIZE + census->runtime->members[TASK_WHOLE].size);
}

/*
 * Julia's idea of a root task's stack may end at the frame that set the task up. The real end is at
 * the thread's control block, or for the main thread where the mapping ends.
 */
static void mark_root(const struct julia_census *census, const struct julia_thread *thread,
                      struct julia_task *root)
{
    root->is_root = true;
    if (root->copies_stack || !root->extent.end)
        return;
    const struct mapping *mapping = maps_find(census->copier->maps, root->extent.end - 1);
    if (thread->thread_pointer - root->extent.end < MAX_ROOT_CALLERS_SIZE)
        root->extent.end = thread->thread_pointer;
    else if (mapping && strcmp(mapping->path, "[stack]") == 0)
        root->extent.end = mapping->end;
}

static void mark_thread_tasks(struct julia_census *census, const struct julia_thread *thread)
{
    struct julia_task *root = julia_census_find(census, thread->root_task);
    struct julia_task *current = julia_census_find(census, thread->current_task);
    if (root)
        mark_root(census, thread, root);
    if (current)
        current->is_current = true;
    // The main thread is set up before any other, and its root task never leaves it.
    if (thread->index == 0 && !census->lists_cut)
        census->implausible |=
            !root || root->thread != thread || root->state == JULIA_STATE_UNKNOWN;
}

void julia_census_add_listed(struct julia_census *census)
{
    AUTO_BATCH struct julia_batch lists = {0}, cells = {0};
    uint64_t room = MAX_LIVE_TASKS;
    VECTOR_EACH (thread, &census->threads) {
        uint64_t count = julia_get(census->runtime, PTLS_LIVE_COUNT, thread->record);
        if (count > room) {
            census->implausible = true;
            return;
        }
        room -= count;
        if (count)
            julia_batch_add(&lists, julia_get(census->runtime, PTLS_LIVE_ITEMS, thread->record),
                            count * WORD);
        want_task(census, thread->root_task, &cells);
        want_task(census, thread->current_task, &cells);
    }
    census->lists_cut |= !julia_batch_run(&lists, census->copier);
    for (size_t i = 0; i < lists.ranges.count; i++)
        for (size_t at = 0; at < lists.spans[i].size; at += WORD)
            want_task(census, layout_word(lists.spans[i], at), &cells);

    census->lists_cut |= !julia_batch_run(&cells, census->copier);
    bool all_tasks = true;
    for (size_t i = 0; i < cells.ranges.count; i++)
        all_tasks &= julia_census_add(census, cells.spans[i], false);
    VECTOR_EACH (thread, &census->threads)
        mark_thread_tasks(census, thread);
    // Only now, since a cut excuses a missing root task.
    census->lists_cut |= !all_tasks;
}

void julia_census_add_code_types(struct julia_census *census)
{
    AUTO_BATCH struct julia_batch headers = {0};
    VECTOR_EACH (task, &census->tasks)
        if (!task->started)
            julia_batch_add(
                &headers, julia_get(census->runtime, TASK_START, task->record) - JULIA_HEADER_SIZE,
                JULIA_HEADER_SIZE);
    julia_batch_run(&headers, census->copier);
    const struct span *header = headers.spans;
    VECTOR_EACH (task, &census->tasks)
        if (!task->started)
            task->code_type = layout_word(*header++, 0) & JULIA_TAG_MASK;
}

void julia_census_free(struct julia_census *census)
{
    vector_free(&census->threads);
    vector_free(&census->tasks);
    hash_map_free(&census->task_index);
}
