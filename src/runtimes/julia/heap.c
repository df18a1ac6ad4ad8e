#include "runtimes/julia/heap.h"

#include "base/clock.h"
#include "remote/settled.h"

#define MAX_PAGE_RECORD_SIZE 256
/* A collection may never end: that can be the hang. */
#define PATIENCE_WITH_COLLECTOR (250 * MILLISECOND)
#define STEPS_PER_CLOCK_READ 256
/* The first cell starts here, so that the values are aligned to 16. */
#define FIRST_CELL 8

struct size_class {
    size_t offset; /* in a thread's record */
    size_t cell_size;
};

struct collector {
    bool known;
    bool running;
    uint64_t collections;
};

struct walk {
    const struct julia_inventory *inventory;
    size_t cell_size;
    int64_t deadline;
    const struct hash_map *stop_at; /* or NULL */
    struct julia_heap_survey *found;
};

static struct collector read_collector(const struct julia_inventory *inventory)
{
    const struct julia_build *build = inventory->build;
    struct memory *memory = &inventory->copier->memory;
    uint32_t running;
    if (!build->gc_running || !build->gc_counters || !build->layout.at[GC_COLLECTIONS].size ||
        !memory_read_u32(memory, build->gc_running, &running))
        return (struct collector){0};
    return (struct collector){true, running != 0,
                              julia_read(build, GC_COLLECTIONS, memory, build->gc_counters)};
}

static uint64_t pool_value(const struct julia_inventory *inventory,
                           const struct julia_thread *thread, size_t pool_offset,
                           enum julia_member member)
{
    struct field_place place = inventory->build->layout.at[member];
    place.offset += pool_offset;
    return place_value(place, thread->record);
}

/* The smallest pool that holds a task. Its cell size is 0 if this is not Julia's own collector. */
static struct size_class find_pool(const struct julia_inventory *inventory)
{
    const struct field_place *members = inventory->build->layout.at;
    if (!layout_has_feature(&inventory->build->layout, JULIA_HEAP) ||
        inventory->threads.count == 0 || members[PAGE_WHOLE].size > MAX_PAGE_RECORD_SIZE)
        return (struct size_class){0};
    for (size_t at = 0; at < members[PTLS_POOLS].size; at += members[POOL_WHOLE].size) {
        size_t offset = members[PTLS_POOLS].offset + at;
        size_t size = pool_value(inventory, &inventory->threads.items[0], offset, POOL_CELL_SIZE);
        if (size >= JULIA_HEADER_SIZE + members[TASK_WHOLE].size)
            return (struct size_class){offset, size};
    }
    return (struct size_class){0};
}

static bool walk_list(const struct walk *walk, uint64_t page)
{
    const struct julia_build *build = walk->inventory->build;
    uint8_t bytes[MAX_PAGE_RECORD_SIZE];
    struct span record = {.size = build->layout.at[PAGE_WHOLE].size, .bytes = bytes};
    uint64_t milestone = 0; /* Brent's test for a loop */
    for (size_t step = 1; page; step++) {
        if (walk->stop_at && hash_map_find(walk->stop_at, page))
            break;
        if (page == milestone ||
            (step % STEPS_PER_CLOCK_READ == 0 && deadline_passed(walk->deadline)) ||
            !memory_read(&walk->inventory->copier->memory, page, bytes, record.size))
            return false;
        if (julia_get(build, PAGE_CELL_SIZE, record) == walk->cell_size)
            vector_push(&walk->found->pages, page);
        if (powerof2(step))
            milestone = page;
        page = julia_get(build, PAGE_NEXT, record);
    }
    return true;
}

/* Takes at most half of the time that is left, since the stacks matter more. */
static bool walk_lists(const struct julia_inventory *inventory, size_t cell_size,
                       const struct hash_map *stop_at, struct julia_heap_survey *found)
{
    int64_t now = clock_now();
    struct walk walk = {inventory, cell_size, now + (inventory->copier->deadline - now) / 2,
                        stop_at, found};
    bool whole = true;
    VECTOR_EACH (thread, &inventory->threads) {
        uint64_t head = julia_read(inventory->build, PTLS_PAGES, &inventory->copier->memory,
                                   thread->record.start);
        hash_map_put(&found->heads, head, 1);
        whole &= walk_list(&walk, head);
    }
    return whole;
}

struct surveying {
    struct julia_heap_survey *survey;
    const struct julia_inventory *inventory;
    int64_t patience;
};

static uint64_t read_survey(void *context, size_t item UNUSED)
{
    const struct surveying *surveying = context;
    const struct julia_inventory *inventory = surveying->inventory;
    struct julia_heap_survey *survey = surveying->survey;
    struct collector before = read_collector(inventory);
    if (before.running && !deadline_passed(surveying->patience))
        return READING_TORN;
    julia_heap_survey_free(survey);
    bool whole = walk_lists(inventory, find_pool(inventory).cell_size, NULL, survey);
    struct collector after = read_collector(inventory);
    bool is_same = before.collections == after.collections && before.running == after.running;
    survey->collections = after.collections;
    survey->settled = whole && before.known && !before.running && is_same;
    return is_same ? READING_FINAL : READING_TORN;
}

void julia_heap_survey(struct julia_heap_survey *survey, const struct julia_inventory *inventory,
                       bool is_live)
{
    int64_t patience =
        is_live ? MIN(PATIENCE_WITH_COLLECTOR, inventory->copier->deadline - clock_now()) : 0;
    struct surveying surveying = {survey, inventory, clock_now() + patience};
    if (find_pool(inventory).cell_size)
        read_settled((struct settling){read_survey, &surveying, 1, .patience = MAX(patience, 0)});
}

void julia_heap_survey_free(struct julia_heap_survey *survey)
{
    vector_free(&survey->pages);
    hash_map_free(&survey->heads);
    *survey = (struct julia_heap_survey){0};
}

/* Past the place where a thread hands out a fresh page's cells are the last user's leftovers. */
static size_t used_size(const struct julia_inventory *inventory, struct size_class pool,
                        struct span page)
{
    VECTOR_EACH (thread, &inventory->threads) {
        uint64_t next_cell = pool_value(inventory, thread, pool.offset, POOL_NEWPAGES);
        if (next_cell - page.start < page.size)
            return next_cell - page.start;
    }
    return page.size;
}

static void scan_pages(struct julia_inventory *inventory, struct size_class pool,
                       const struct julia_heap_survey *found)
{
    const struct julia_build *build = inventory->build;
    AUTO_BATCH struct batch records = {0}, pages = {0};
    VECTOR_EACH (page, &found->pages)
        batch_add(&records, *page, build->layout.at[PAGE_WHOLE].size);
    inventory->heap_cut |= !batch_run(&records, inventory->copier);
    for (size_t i = 0; i < records.ranges.count; i++)
        if (julia_get(build, PAGE_CELL_SIZE, records.spans[i]) == pool.cell_size)
            batch_add(&pages, julia_get(build, PAGE_DATA, records.spans[i]), JULIA_PAGE_SIZE);
    inventory->heap_cut |= !batch_run(&pages, inventory->copier);

    for (size_t i = 0; i < pages.ranges.count; i++) {
        struct span page = pages.spans[i];
        size_t used = used_size(inventory, pool, page);
        for (size_t at = FIRST_CELL; at + pool.cell_size <= used; at += pool.cell_size)
            julia_inventory_add(
                inventory, (struct span){page.start + at, pool.cell_size, page.bytes + at}, true);
    }
}

void julia_heap_add_tasks(struct julia_inventory *inventory, struct julia_heap_survey *survey,
                          enum julia_reading reading)
{
    struct size_class pool = find_pool(inventory);
    if (!pool.cell_size) {
        inventory->heap_cut = true;
        return;
    }
    struct collector collector = read_collector(inventory);
    bool surveyed = survey->settled && collector.collections == survey->collections;
    bool only_grown = surveyed && !collector.running;

    struct julia_heap_survey found = {0};
    inventory->heap_cut |=
        !walk_lists(inventory, pool.cell_size, only_grown ? &survey->heads : NULL, &found);
    survey->overtaken |= reading == JULIA_NOTE_COLLECTIONS && collector.known && !only_grown;
    inventory->gc_in_progress = collector.running || survey->overtaken;
    // A sweep takes the pages off their lists for a while, and then only the survey has them.
    if (surveyed || inventory->gc_in_progress || reading == JULIA_ALL_PAGES)
        VECTOR_EACH (page, &survey->pages)
            vector_push(&found.pages, *page);
    scan_pages(inventory, pool, &found);
    julia_heap_survey_free(&found);
}
