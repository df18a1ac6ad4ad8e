#include "runtimes/julia/inventory.h"

#define MAX_THREADS INT16_MAX
#define MAX_LIVE_TASKS 10000000
#define MAX_ROOT_CALLERS_SIZE (8 * MIB)
#define WORD sizeof(uint64_t)

static size_t thread_record_size(const struct julia_build *build)
{
    return MAX(layout_extent(&build->layout, PTLS_TID, PTLS_LIVE_ITEMS),
               layout_extent(&build->layout, PTLS_PAGES, PTLS_POOLS));
}

static void states_from_list(struct julia_inventory *inventory, struct batch *states)
{
    const struct julia_build *build = inventory->build;
    struct memory *memory = &inventory->copier->memory;
    uint32_t count;
    uint64_t list;
    if (!memory_read_u32(memory, build->thread_count, &count) || count > MAX_THREADS ||
        !memory_read_u64(memory, build->all_thread_states, &list)) {
        inventory->lists_cut = true;
        return;
    }
    struct span pointers = copy_whole(inventory->copier, list, count * WORD);
    inventory->lists_cut |= pointers.size != count * WORD;
    for (size_t at = 0; at < pointers.size; at += WORD)
        if (record_word(pointers, at))
            batch_add(states, record_word(pointers, at), thread_record_size(build));
}

/* For a build without a symbol table. A thread that is in the middle of a switch is missed. */
static void states_from_threads(struct julia_inventory *inventory, struct batch *states)
{
    const struct julia_build *build = inventory->build;
    struct copier *copier = inventory->copier;
    for (size_t i = 0; build->tls_offset && i < copier->thread_count; i++) {
        const struct thread *thread = &copier->threads[i];
        uint64_t gcstack;
        if (thread->kernel_worker || !thread->thread_pointer ||
            !memory_read_u64(&copier->memory, thread->thread_pointer + build->tls_offset,
                             &gcstack) ||
            !gcstack)
            continue;
        uint64_t task = gcstack - build->layout.at[TASK_GCSTACK].offset;
        uint64_t state = julia_read(build, TASK_PTLS, &copier->memory, task);
        if (state)
            batch_add(states, state, thread_record_size(build));
    }
    uint32_t count;
    inventory->lists_cut |= !memory_read_u32(&copier->memory, build->thread_count, &count) ||
                            states->ranges.count < count;
}

static void add_thread(struct julia_inventory *inventory, struct span record)
{
    const struct julia_build *build = inventory->build;
    uint64_t base = julia_get(build, PTLS_STACKBASE, record);
    uint64_t size = julia_get(build, PTLS_STACKSIZE, record);
    struct julia_thread thread = {
        .record = record,
        .index = (int16_t)julia_get(build, PTLS_TID, record),
        .current_task = julia_get(build, PTLS_CURRENT_TASK, record),
        .root_task = julia_get(build, PTLS_ROOT_TASK, record),
        .thread_pointer = julia_get(build, PTLS_SYSTEM_ID, record),
        .shared_stack = {base - MIN(size, base), base},
    };
    // An adopted thread that has ended leaves its record behind, with its tasks and pages.
    if (!thread.current_task)
        thread.root_task = thread.thread_pointer = 0;
    inventory->implausible |= thread.index < 0;
    vector_push(&inventory->threads, thread);
}

void julia_inventory_start(struct julia_inventory *inventory, const struct julia_build *build,
                           struct copier *copier)
{
    *inventory = (struct julia_inventory){.build = build, .copier = copier};
    AUTO_BATCH struct batch states = {0};
    if (build->all_thread_states)
        states_from_list(inventory, &states);
    else
        states_from_threads(inventory, &states);
    inventory->lists_cut |= !batch_run(&states, copier);
    for (size_t i = 0; i < states.ranges.count; i++)
        if (states.spans[i].size)
            add_thread(inventory, states.spans[i]);
}

static const struct julia_thread *thread_by_index(const struct julia_inventory *inventory,
                                                  int index)
{
    if (index < 0)
        return NULL;
    if ((size_t)index < inventory->threads.count && inventory->threads.items[index].index == index)
        return &inventory->threads.items[index];
    VECTOR_EACH (thread, &inventory->threads)
        if (thread->index == index)
            return thread;
    return NULL;
}

struct julia_task *julia_inventory_find(const struct julia_inventory *inventory, uint64_t address)
{
    const uint64_t *index = hash_map_find(&inventory->task_index, address);
    return index ? &inventory->tasks.items[*index] : NULL;
}

static struct address_range stack_extent(const struct julia_build *build,
                                         const struct julia_task *task)
{
    if (task->copies_stack)
        return task->thread ? task->thread->shared_stack : (struct address_range){0};
    uint64_t start = julia_get(build, TASK_STKBUF, task->record);
    uint64_t end = start + julia_get(build, TASK_BUFSZ, task->record);
    return start && start < end ? (struct address_range){start, end} : (struct address_range){0};
}

uint64_t julia_stored_address(const struct julia_build *build, const struct julia_task *task,
                              uint64_t address)
{
    if (!task->copies_stack || task->is_current)
        return address;
    return julia_get(build, TASK_STKBUF, task->record) +
           julia_get(build, TASK_COPY_STACK, task->record) - (task->extent.end - address);
}

bool julia_inventory_add(struct julia_inventory *inventory, struct span cell, bool from_heap)
{
    const struct julia_build *build = inventory->build;
    size_t size = build->layout.at[TASK_WHOLE].size;
    if (cell.size < JULIA_HEADER_SIZE + size ||
        (record_word(cell, 0) & JULIA_TAG_MASK) != build->task_tag)
        return false;
    struct span record = {cell.start + JULIA_HEADER_SIZE, size, cell.bytes + JULIA_HEADER_SIZE};
    if (julia_inventory_find(inventory, record.start))
        return true;
    struct julia_task task = {
        .address = record.start,
        .record = record,
        .state = MIN(julia_get(build, TASK_STATE, record), JULIA_STATE_UNKNOWN),
        .started = julia_get(build, TASK_STARTED, record),
        .from_heap = from_heap,
        .thread = thread_by_index(inventory, (int16_t)julia_get(build, TASK_TID, record)),
        .copies_stack = julia_get(build, TASK_COPY_STACK, record) != 0,
    };
    task.extent = stack_extent(build, &task);
    hash_map_put(&inventory->task_index, task.address, inventory->tasks.count);
    vector_push(&inventory->tasks, task);
    return true;
}

/* Confirms a task that is known, or else asks for its record. */
static void want_task(struct julia_inventory *inventory, uint64_t address, struct batch *cells)
{
    struct julia_task *task = julia_inventory_find(inventory, address);
    if (task)
        task->from_heap = false;
    else if (address)
        batch_add(cells, address - JULIA_HEADER_SIZE,
                  JULIA_HEADER_SIZE + inventory->build->layout.at[TASK_WHOLE].size);
}

/*
 * Julia's idea of a root task's stack may end at the frame that set the task up. The real end is at
 * the thread's control block, or for the main thread where the mapping ends.
 */
static void mark_root(const struct julia_inventory *inventory, const struct julia_thread *thread,
                      struct julia_task *root)
{
    root->is_root = true;
    if (root->copies_stack || !root->extent.end)
        return;
    const struct mapping *mapping = maps_find(inventory->copier->maps, root->extent.end - 1);
    if (thread->thread_pointer - root->extent.end < MAX_ROOT_CALLERS_SIZE)
        root->extent.end = thread->thread_pointer;
    else if (mapping && strcmp(mapping->path, "[stack]") == 0)
        root->extent.end = mapping->end;
}

static void mark_thread_tasks(struct julia_inventory *inventory, const struct julia_thread *thread)
{
    struct julia_task *root = julia_inventory_find(inventory, thread->root_task);
    struct julia_task *current = julia_inventory_find(inventory, thread->current_task);
    if (root)
        mark_root(inventory, thread, root);
    if (current)
        current->is_current = true;
    // The main thread is set up before any other, and its root task never leaves it.
    if (thread->index == 0 && !inventory->lists_cut)
        inventory->implausible |=
            !root || root->thread != thread || root->state == JULIA_STATE_UNKNOWN;
}

void julia_inventory_add_listed(struct julia_inventory *inventory)
{
    AUTO_BATCH struct batch lists = {0}, cells = {0};
    uint64_t room = MAX_LIVE_TASKS;
    VECTOR_EACH (thread, &inventory->threads) {
        uint64_t count = julia_get(inventory->build, PTLS_LIVE_COUNT, thread->record);
        if (count > room) {
            inventory->implausible = true;
            return;
        }
        room -= count;
        if (count)
            batch_add(&lists, julia_get(inventory->build, PTLS_LIVE_ITEMS, thread->record),
                      count * WORD);
        want_task(inventory, thread->root_task, &cells);
        want_task(inventory, thread->current_task, &cells);
    }
    inventory->lists_cut |= !batch_run(&lists, inventory->copier);
    for (size_t i = 0; i < lists.ranges.count; i++)
        for (size_t at = 0; at < lists.spans[i].size; at += WORD)
            want_task(inventory, record_word(lists.spans[i], at), &cells);

    inventory->lists_cut |= !batch_run(&cells, inventory->copier);
    bool all_tasks = true;
    for (size_t i = 0; i < cells.ranges.count; i++)
        all_tasks &= julia_inventory_add(inventory, cells.spans[i], false);
    VECTOR_EACH (thread, &inventory->threads)
        mark_thread_tasks(inventory, thread);
    // Only now, since a cut excuses a missing root task.
    inventory->lists_cut |= !all_tasks;
}

void julia_inventory_add_code_types(struct julia_inventory *inventory)
{
    AUTO_BATCH struct batch headers = {0};
    VECTOR_EACH (task, &inventory->tasks)
        if (!task->started)
            batch_add(&headers,
                      julia_get(inventory->build, TASK_START, task->record) - JULIA_HEADER_SIZE,
                      JULIA_HEADER_SIZE);
    batch_run(&headers, inventory->copier);
    const struct span *header = headers.spans;
    VECTOR_EACH (task, &inventory->tasks)
        if (!task->started)
            task->code_type = record_word(*header++, 0) & JULIA_TAG_MASK;
}

void julia_inventory_free(struct julia_inventory *inventory)
{
    vector_free(&inventory->threads);
    vector_free(&inventory->tasks);
    hash_map_free(&inventory->task_index);
}
