#include "runtimes/julia/waits.h"

#include "base/clock.h"
#include "base/text.h"

#define SEARCH_TIME (250 * MILLISECOND)
#define MAX_WAITABLE_SIZE (4 * KIB)
#define VALUE_ALIGNMENT 16
/* The part of a stack that is searched, around the innermost record of GC roots. */
#define SEARCHED_BELOW 256
#define SEARCHED_ABOVE 1536

/* A type, and its field that has the list of waiters. */
static const struct wait_form forms[] = {
    {"ReentrantLock", LIST("cond_wait"), "lock", WAIT_LOCK},
    {"Task", LIST("donenotify"), "task", WAIT_TASK},
    {"Channel", LIST("cond_take"), "channel take"},
    {"Channel", LIST("cond_put"), "channel put"},
    {"Channel", LIST("cond_wait"), "channel wait"},
    {"Timer", LIST("cond"), "timer", WAIT_TIME},
    {"Event", LIST("notify"), "event"},
    {"Semaphore", LIST("cond_wait"), "semaphore"},
    {"Process", LIST("exitnotify"), "process"},
    {"PipeEndpoint", LIST("cond"), "stream"},
    {"TTY", LIST("cond"), "stream"},
    {"TCPS*", LIST("cond"), "stream"},
    {0},
};

static bool add_if_owner(struct julia_waits *waits, struct julia_values *values, uint64_t value,
                         uint64_t queue)
{
    const char *type = julia_type_name(values, value);
    for (const struct wait_form *form = forms; (form = wait_form_in(form, type)); form++) {
        // A condition starts with its list, and is stored inline or behind a reference.
        uint64_t link = julia_field(values, value, *form->names);
        if (link != queue && julia_field(values, link, "waitq") != queue)
            continue;
        hash_map_put(&waits->by_queue, queue, waits->list.count);
        vector_push(&waits->list,
                    (struct julia_waitable){
                        .kind = form,
                        .address = value,
                        .tag = julia_word(values, value - JULIA_HEADER_SIZE) & JULIA_TAG_MASK,
                        .link = julia_field_place(values, value, *form->names),
                        .link_value = link,
                        .holder = julia_field_place(values, value, "locked_by"),
                    });
        return true;
    }
    return false;
}

static void search_stack(struct julia_waits *waits, struct julia_values *values,
                         const struct julia_task *task, uint64_t queue)
{
    uint64_t roots = julia_get(values->build, TASK_GCSTACK, task->record);
    if (roots < task->extent.start || roots >= task->extent.end)
        return;
    uint64_t words[(SEARCHED_BELOW + SEARCHED_ABOVE) / sizeof(uint64_t)];
    size_t size = MIN(sizeof(words), task->extent.end - roots + SEARCHED_BELOW);
    uint64_t start = julia_stored_address(values->build, task, roots - SEARCHED_BELOW);
    size_t count = values->live->read(values->live, start, words, size) / sizeof(uint64_t);
    for (const uint64_t *word = words; word < words + count; word++) {
        bool on_stack = *word >= task->extent.start && *word < task->extent.end;
        if (*word % VALUE_ALIGNMENT == 0 && !on_stack && add_if_owner(waits, values, *word, queue))
            return;
    }
}

void julia_waits_find(struct julia_waits *waits, const struct julia_inventory *inventory,
                      struct julia_values *values)
{
    int64_t deadline = MIN(clock_now() + SEARCH_TIME, inventory->copier->deadline);
    struct hash_map searched = {0};
    VECTOR_EACH (task, &inventory->tasks) {
        uint64_t queue = julia_get(inventory->build, TASK_QUEUE, task->record);
        if (!task->started || task->state != JULIA_RUNNABLE || queue == inventory->build->nothing ||
            hash_map_find(&searched, queue))
            continue;
        if (deadline_passed(deadline))
            break;
        hash_map_put(&searched, queue, 1);
        search_stack(waits, values, task, queue);
    }
    hash_map_free(&searched);
}

void julia_waits_free(struct julia_waits *waits)
{
    vector_free(&waits->list);
    hash_map_free(&waits->by_queue);
}

/* `cell` starts at the value's header. */
static void mark_waiter(struct julia_inventory *inventory, struct julia_task *task,
                        const struct julia_waitable *waitable, struct span cell)
{
    if (cell.size == 0 || (record_word(cell, 0) & JULIA_TAG_MASK) != waitable->tag)
        return;
    struct span value = {waitable->address, cell.size - JULIA_HEADER_SIZE,
                         cell.bytes + JULIA_HEADER_SIZE};
    if (place_value(waitable->link, value) != waitable->link_value)
        return;
    const struct wait_form *kind = waitable->kind;
    task->wait = (struct wait){kind->kind, kind->class, .address = waitable->address};
    wait_may_end(&task->wait, BY_TIMEOUT, kind->class == WAIT_TIME);
    struct julia_task *holder = julia_inventory_find(
        inventory, kind->class == WAIT_TASK   ? value.start
                   : kind->class == WAIT_LOCK ? place_value(waitable->holder, value)
                                              : 0);
    if (!holder)
        return;
    holder->from_heap = false;
    // A task that has ended is about to wake those that wait for it.
    if (kind->class == WAIT_LOCK || holder->state == JULIA_RUNNABLE)
        task->holder = holder->address;
    if (task->holder == task->wait.address)
        task->wait.address = 0;
}

void julia_waits_mark(const struct julia_waits *waits, struct julia_inventory *inventory)
{
    AUTO_BATCH struct batch cells = {0};
    VECTOR_EACH (waitable, &waits->list) {
        size_t size = MAX(waitable->link.offset, waitable->holder.offset) + sizeof(uint64_t);
        batch_add(&cells, waitable->address - JULIA_HEADER_SIZE,
                  JULIA_HEADER_SIZE + MIN(size, MAX_WAITABLE_SIZE));
    }
    batch_run(&cells, inventory->copier);
    VECTOR_EACH (task, &inventory->tasks) {
        const uint64_t *index =
            hash_map_find(&waits->by_queue, julia_get(inventory->build, TASK_QUEUE, task->record));
        if (index)
            mark_waiter(inventory, task, &waits->list.items[*index], cells.spans[*index]);
    }
}
