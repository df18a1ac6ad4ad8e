/*
 * The runtime's own lists lead to every goroutine, and its table of semaphores to every lock that
 * is waited for. Neither wakes anyone by itself, so the sleepers' records and that table are left
 * out.
 */
#include "runtimes/go/heap/reachability.h"

#include "remote/page_cache.h"
#include "runtimes/sleepers.h"

#define WORD sizeof(uint64_t)
#define LONGEST_RECORD 1024
#define MOST_CASES 65536
/* The frames of gopark and of its caller, which has the goroutine's entry in a Cond's list. */
#define PARKING_BYTES 192

enum sleep { NO_SLEEP, ON_CHANNELS, ON_CONDITION, ON_SEMAPHORE, ON_PURPOSE };

struct search {
    const struct go_listing *listing;
    struct go_stack_reader *stacks;
    const struct go_allocator *allocator;
    struct hash_map candidates; /* by record: the index among the listed */
    uint64_t finalizer;         /* the record of the goroutine that runs them, or 0 */
    /* For the reading at hand. */
    const struct heap_view *view;
    struct remote remote;
    struct go_heap heap;
    struct sleepers sleepers;
    uint8_t record[LONGEST_RECORD];
    bool has_failed;
};

static const struct task *fiber_of(const struct search *search, const struct go_listed *listed)
{
    return &search->listing->walk->tasks->fibers.items[listed->fiber];
}

static enum sleep sleep_of(const struct search *search, const struct go_listed *listed)
{
    const struct task *fiber = fiber_of(search, listed);
    const char *reason =
        fiber->state == FIBER_PARKED && fiber->certain && fiber->wait ? fiber->wait->kind : "";
    return listed->kind == AWAITS_CONDITION    ? ON_CONDITION
           : listed->kind >= AWAITS_WAIT_GROUP ? (listed->object ? ON_SEMAPHORE : NO_SLEEP)
           : starts_with(reason, "chan ") || same_string(reason, "select") ? ON_CHANNELS
           : same_string(reason, "select (no cases)")                      ? ON_PURPOSE
                                                                           : NO_SLEEP;
}

/* False for one that is dead. It lasts until the next is read. */
static bool read_goroutine(struct search *search, uint64_t address, struct goroutine *goroutine)
{
    const struct go_layout *layout = search->listing->layout;
    struct span record = {address, MIN(layout->goroutine_size, sizeof(search->record)),
                          search->record};
    bool is_read = memory_read(search->remote.memory, address, search->record, record.size);
    search->has_failed |= !is_read;
    return is_read && go_decode(layout, record, goroutine);
}

static const struct thread *thread_of(const struct search *search,
                                      const struct goroutine *goroutine)
{
    uint64_t tid = remote_get(&search->remote, goroutine->machine, M_TID);
    VECTOR_EACH (thread, &search->view->snapshot->threads)
        if ((uint64_t)thread->inner_tid == tid)
            return thread;
    return NULL;
}

static void add_stack(struct search *search, const struct goroutine *goroutine)
{
    bool is_moving = goroutine->status == GO_RUNNING || !goroutine->stack.sp;
    uint64_t lowest =
        is_moving ? go_lowest_in_use(goroutine, thread_of(search, goroutine)) : goroutine->stack.sp;
    search->has_failed |=
        goroutine->status == GO_COPYING_STACK ||
        !go_read_live_words(search->stacks, search->remote.memory, goroutine, lowest);
    VECTOR_EACH (word, &search->stacks->words)
        marking_add_root(search->sleepers.marking, *word);
}

static void wake(void *context, const struct sleeper *sleeper)
{
    struct search *search = context;
    const struct go_listed *listed = sleeper->detail;
    struct goroutine goroutine;
    marking_let_in(search->sleepers.marking, go_object_of(&search->heap, listed->record));
    if (read_goroutine(search, listed->record, &goroutine))
        add_stack(search, &goroutine);
}

static void await_object(struct search *search, uint64_t pointer)
{
    sleepers_add_object(&search->sleepers, go_object_of(&search->heap, pointer));
}

/* A nil channel has no entry, and so its wait has no object. */
static void await_channels(struct search *search, const struct goroutine *goroutine)
{
    const struct remote *remote = &search->remote;
    uint64_t entry = record_get(remote->layout, goroutine->record, G_WAITING);
    for (size_t count = 0; entry && count < MOST_CASES; count++) {
        await_object(search, remote_get(remote, entry, ENTRY_CHANNEL));
        entry = remote_get(remote, entry, ENTRY_NEXT_WAITER);
    }
}

/* Its entry is in reach just if the Cond is. An old one beside it can only wake it. */
static void await_condition(struct search *search, const struct goroutine *goroutine)
{
    size_t before = search->sleepers.awaited.count;
    for (uint64_t at = 0; at < PARKING_BYTES; at += WORD) {
        uint64_t entry = remote_word(&search->remote, goroutine->stack.sp + at);
        if (entry && go_object_of(&search->heap, entry) == entry &&
            remote_get(&search->remote, entry, ENTRY_GOROUTINE) == goroutine->record.start)
            await_object(search, entry);
    }
    if (search->sleepers.awaited.count == before)
        await_object(search, 0);
}

/* False if it has run since it was listed. */
static bool add_sleeper(struct search *search, uint64_t index, const struct goroutine *goroutine)
{
    const struct go_listed *listed = &search->listing->list.items[index];
    const struct layout *fields = search->remote.layout;
    if (go_fiber_state(goroutine) != FIBER_PARKED || goroutine->machine || !goroutine->stack.sp ||
        record_get(fields, goroutine->record, G_TURNS) != listed->turns ||
        record_get(fields, goroutine->record, G_WAITING) != listed->waiting)
        return false;
    marking_leave_out(search->sleepers.marking, go_object_of(&search->heap, listed->record));
    enum sleep sleep = sleep_of(search, listed);
    if (sleep == ON_PURPOSE)
        return true;
    sleepers_add(
        &search->sleepers,
        (struct sleeper){index,
                         hash_mix(record_get(fields, goroutine->record, G_ID), goroutine->stack.pc),
                         listed, (uint64_t)fiber_of(search, listed)->stack});
    if (sleep == ON_CHANNELS)
        await_channels(search, goroutine);
    else if (sleep == ON_CONDITION)
        await_condition(search, goroutine);
    else
        await_object(search, listed->object);
    return true;
}

static void add_goroutines(struct search *search)
{
    struct go_slice list = {0};
    AUTO_VECTOR(uint64_t) awake = {0};
    struct goroutine goroutine;
    search->has_failed |= !go_read_list(search->listing->layout, search->remote.memory, &list);
    for (uint64_t i = 0; i < list.count && !search->has_failed; i++) {
        uint64_t record = remote_word(&search->remote, list.items + i * WORD);
        const uint64_t *index = hash_map_find(&search->candidates, record);
        if (!read_goroutine(search, record, &goroutine))
            continue;
        if (!index || !add_sleeper(search, *index, &goroutine))
            vector_push(&awake, record);
        // The objects whose finalizers are about to run are in no list that can be read.
        search->has_failed |= record == search->finalizer && goroutine.status != GO_WAITING;
    }
    go_add_timers(&search->heap, search->remote.memory, search->sleepers.marking);
    VECTOR_EACH (record, &awake)
        if (read_goroutine(search, *record, &goroutine))
            add_stack(search, &goroutine);
}

static void add_globals(struct search *search)
{
    struct ranges globals = {0}, table = {0};
    VECTOR_EACH (image, &search->listing->code->images)
        for (size_t i = 0; i < ARRAY_SIZE(image->globals); i++)
            ranges_add(&globals, image->globals[i].start, image->globals[i].end);
    ranges_tidy(&globals);
    if (search->listing->semaphores.start)
        ranges_add(&table, search->listing->semaphores.start, search->listing->semaphores.end);
    ranges_subtract(&globals, &table);
    ranges_intersect(&globals, search->view->present);
    VECTOR_EACH (range, &globals.list)
        search->has_failed |= !marking_read_frames(search->sleepers.marking, *range);
    ranges_free(&globals);
    ranges_free(&table);
}

/* A thread in a system call has left all that its goroutine needs on that one's stack. */
static void add_running_threads(struct search *search)
{
    VECTOR_EACH (thread, &search->view->snapshot->threads) {
        if (!thread_has_registers(thread) || thread->syscall.number >= 0)
            continue;
        marking_add_stack(search->sleepers.marking, thread, (struct span){0});
        marking_add_frames(search->sleepers.marking, thread->stack);
    }
}

static bool read_heap(void *context, const struct heap_view *view, struct verdicts *verdicts)
{
    struct search *search = context;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, view->memory);
    search->view = view;
    search->remote = (struct remote){&search->listing->layout->fields, &cache.memory};
    search->has_failed =
        !go_heap_read(&search->heap, search->allocator, &cache.memory, view->deadline);
    struct object_graph graph =
        go_heap_graph(&search->heap, view->memory, view->present, view->deadline);
    search->sleepers = (struct sleepers){marking_new(&graph), wake, search};
    add_goroutines(search);
    add_running_threads(search);
    add_globals(search);
    go_add_specials(&search->heap, &cache.memory, search->listing->code->process->modules,
                    search->sleepers.marking);
    bool is_whole = !search->has_failed && sleepers_judge(&search->sleepers, verdicts);
    sleepers_free(&search->sleepers);
    go_heap_free(&search->heap);
    return is_whole && (!search->has_failed || !verdicts->list.count);
}

/* Returns whether any is the program's, and does not sleep on purpose. */
static bool find_candidates(struct search *search)
{
    bool any_in_doubt = false;
    VECTOR_EACH (listed, &search->listing->list) {
        const char *entry = fiber_of(search, listed)->entry ?: "";
        bool is_runtimes = starts_with(entry, "runtime.") && !same_string(entry, "runtime.main");
        enum sleep sleep = is_runtimes ? NO_SLEEP : sleep_of(search, listed);
        if (is_runtimes && string_in(entry, LIST("runtime.runfinq", "runtime.runFinalizers")))
            search->finalizer = listed->record;
        if (sleep)
            hash_map_put(&search->candidates, listed->record,
                         (uint64_t)(listed - search->listing->list.items));
        any_in_doubt |= sleep && sleep != ON_PURPOSE;
    }
    return any_in_doubt;
}

void go_observe_abandoned_waits(const struct go_listing *listing, struct go_stack_reader *stacks,
                                const struct go_allocator *allocator)
{
    struct search search = {listing, stacks, allocator};
    AUTO_OWNER(struct verdicts, list) verdicts = {0};
    const struct layout *fields = &listing->layout->fields;
    if (layout_has(fields, ENTRY_CHANNEL) && layout_has(fields, ENTRY_NEXT_WAITER) &&
        layout_has(fields, DEFER_NEXT) && find_candidates(&search))
        reach_verdicts(listing->code->process, listing->walk, (struct judge){read_heap, &search},
                       &verdicts);
    struct tasks *tasks = listing->walk->tasks;
    VECTOR_EACH (verdict, &verdicts.list) {
        const struct go_listed *listed = &listing->list.items[verdict->key];
        const struct task *fiber = fiber_of(&search, listed);
        bool is_owed =
            listed->kind >= AWAITS_WAIT_GROUP || starts_with(fiber->wait->kind, "chan send");
        observe_task(tasks->arena, &tasks->observed,
                     (struct observation){WAIT_IS_ABANDONED, .is_proven = true, .is_owed = is_owed},
                     (struct task_id){.fiber = fiber->id});
    }
    hash_map_free(&search.candidates);
}
