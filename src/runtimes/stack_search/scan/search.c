#include "runtimes/stack_search/scan/search.h"

#include "base/clock.h"
#include "remote/sweep.h"
#include "target/core.h"

/* Under --fibers auto. Stacks without their handles are of no use, so those get a share. */
#define STACKS_BUDGET (1500 * MILLISECOND)
#define HANDLES_BUDGET (700 * MILLISECOND)
#define BLOOM_BITS (1U << 21)
#define SPARE_NEAR_PAGES 256

struct finds {
    struct code_index *index;
    struct address_range address_space;
    struct ranges pointers; /* pages that may hold one */
    struct ranges stacks;   /* pages that hold a return address */
    struct ranges slots;    /* pages that hold a slot */
    struct ranges blank;    /* as in struct search */
    VECTOR(uint64_t) handle_values;
    bool some_mangled;

    struct word_filter into_stacks;
    uint64_t *stack_bloom; /* a bit for each stack page, among others */
    struct ranges handles; /* pages that hold one */
    uint64_t near_pages_left;
};

static struct span page_of(struct span pages, size_t offset)
{
    return (struct span){pages.start + offset, SMALL_PAGE, pages.bytes + offset};
}

static void add_page(struct ranges *set, struct span page)
{
    ranges_add(set, page.start, page.start + page.size);
}

static struct span without_blank_ends(struct span page)
{
    static const uint8_t zeros[64];
    const size_t step = sizeof(zeros);
    while (page.size && memcmp(page.bytes, zeros, step) == 0)
        page = (struct span){page.start + step, page.size - step, page.bytes + step};
    while (page.size && memcmp(page.bytes + page.size - step, zeros, step) == 0)
        page.size -= step;
    return page;
}

static void find_stacks_in_page(struct finds *finds, struct span page)
{
    struct span filled = without_blank_ends(page);
    const struct code_word *highest = NULL;
    struct word_cursor words;
    for (word_cursor_start(&words, filled, &finds->index->filter); word_cursor_next(&words);) {
        const struct code_word *word = code_index_word(finds->index, words.value);
        highest = word ? word : highest;
        if (word && word->parks) {
            const struct context_layout *layout = &word->parks->layout;
            add_page(&finds->slots, page);
            vector_push(&finds->handle_values, words.address - layout->slot_from_handle);
            finds->some_mangled |= layout->handle_mangled;
        }
    }
    if (!highest)
        return;
    add_page(&finds->stacks, page);
    ranges_add(&finds->blank, page.start, filled.start);
    // Without an entry marker, the stack may end in one of the zeros.
    if (highest->entry)
        ranges_add(&finds->blank, filled.start + filled.size, page.start + page.size);
}

static void find_stacks(void *argument, struct span pages)
{
    struct finds *finds = argument;
    const struct word_scanner *scanner = fastest_word_scanner();
    for (size_t offset = 0; offset < pages.size; offset += SMALL_PAGE) {
        struct span page = page_of(pages, offset);
        if (scanner->any(page.bytes, PAGE_WORDS, finds->address_space)) {
            add_page(&finds->pointers, page);
            find_stacks_in_page(finds, page);
        }
    }
}

static size_t bloom_bit(uint64_t address)
{
    return hash_mix(0, address / SMALL_PAGE) % BLOOM_BITS;
}

/*
 * A fiber may have moved since its stack was read, so a page that points anywhere into a stack is
 * kept too. Those are rationed: a whole heap may point to one local variable.
 */
static bool may_be_handle(struct finds *finds, uint64_t pointer)
{
    size_t bit = bloom_bit(pointer);
    if (!(finds->stack_bloom[bit / 64] >> bit % 64 & 1))
        return false;
    size_t above = vector_upper_bound(&finds->handle_values, ITSELF, pointer);
    if (above && finds->handle_values.items[above - 1] == pointer)
        return true;
    if (finds->near_pages_left == 0 || !ranges_contain(&finds->stacks, pointer))
        return false;
    finds->near_pages_left--;
    return true;
}

static bool holds_handle(struct finds *finds, struct span page)
{
    struct word_cursor words;
    for (word_cursor_start(&words, page, &finds->into_stacks); word_cursor_next(&words);)
        if (may_be_handle(finds, words.value))
            return true;
    if (!finds->some_mangled)
        return false;
    struct word_filter mangled = code_index_mangled_filter(finds->index);
    for (word_cursor_start(&words, page, &mangled); word_cursor_next(&words);)
        if (may_be_handle(finds, code_index_demangle(finds->index, words.value)))
            return true;
    return false;
}

static void find_handles(void *argument, struct span pages)
{
    struct finds *finds = argument;
    for (size_t offset = 0; offset < pages.size; offset += SMALL_PAGE)
        if (holds_handle(finds, page_of(pages, offset)))
            add_page(&finds->handles, page_of(pages, offset));
}

bool search_has_budget(const struct process *process)
{
    return process->options->fibers == FIBERS_AUTO && !process->target->core;
}

static int64_t deadline_for(const struct search *search, const struct process *process,
                            int64_t budget)
{
    // The stop and the report need some of the dump's time too.
    int64_t latest = search->started + (process->deadline - search->started) / 4 * 3;
    return search_has_budget(process) ? MIN(latest, clock_now() + budget) : latest;
}

/* A second reading, of only the pages that had pointers and are not to be copied anyway. */
static bool sweep_for_handles(const struct search *search, struct finds *finds, struct sweep *sweep)
{
    AUTO_OWNER(struct ranges, list) around = ranges_copy(&finds->stacks);
    ranges_widen(&around, SMALL_PAGE);
    finds->into_stacks = word_filter_covering(&around);
    AUTO_FREE(uint64_t) bloom = finds->stack_bloom = xcalloc(BLOOM_BITS / 64, sizeof(uint64_t));
    VECTOR_EACH (range, &around.list)
        for (uint64_t page = range->start; page < range->end; page += SMALL_PAGE)
            bloom[bloom_bit(page) / 64] |= UINT64_C(1) << bloom_bit(page) % 64;
    finds->near_pages_left = 2 * ranges_size(&finds->slots) / SMALL_PAGE + SPARE_NEAR_PAGES;

    vector_sort_by(&finds->handle_values, ITSELF);
    ranges_tidy(&finds->pointers);
    ranges_subtract(&finds->pointers, &finds->stacks);
    sweep->deadline = deadline_for(search, finds->index->process, HANDLES_BUDGET);
    sweep->doing = "searching for the fibers' owners";
    sweep->visit = find_handles;
    return sweep_run(sweep, &finds->pointers) == ranges_size(&finds->pointers);
}

static struct address_range address_space(const struct maps *maps)
{
    struct address_range space = {UINT64_MAX, 0};
    VECTOR_EACH (mapping, &maps->list) {
        space.start = MIN(space.start, mapping->start);
        space.end = mapping->writable ? mapping->end : space.end;
    }
    return space;
}

static void search_resident(struct search *search, struct code_index *index)
{
    struct process *process = index->process;
    const struct ranges *resident = &search->residency.present;
    struct finds finds = {index, address_space(process->maps)};
    struct sweep sweep = {
        process->target,        process->progress, deadline_for(search, process, STACKS_BUDGET),
        "searching for fibers", find_stacks,       &finds};
    search->searched = sweep_run(&sweep, resident);
    search->out_of_time = search->residency.cut_short || search->searched < ranges_size(resident);
    search->found_slots = finds.slots.list.count > 0;

    if (search->found_slots) {
        ranges_tidy(&finds.stacks);
        ranges_tidy(&finds.slots);
        search->out_of_time |= !sweep_for_handles(search, &finds, &sweep);
        ranges_tidy(&finds.handles);
        search->pages = ranges_copy(&finds.stacks);
        ranges_unite(&search->pages, &finds.handles);
        ranges_tidy(&finds.blank);
        search->blank = ranges_copy(&finds.blank);
        struct heap_walk walk = {process->target, process->maps,  resident,
                                 &finds.slots,    &search->pages, sweep.deadline};
        free_chunks_find(&search->free_chunks, &walk);
    }
    ranges_free(&finds.pointers);
    ranges_free(&finds.stacks);
    ranges_free(&finds.slots);
    ranges_free(&finds.handles);
    ranges_free(&finds.blank);
    vector_free(&finds.handle_values);
}

static bool list_resident(const struct process *process, int64_t deadline,
                          struct residency *residency)
{
    if (!residency_list(process->target, process->maps, process->options->fibers == FIBERS_ALL,
                        deadline, residency))
        return false;
    residency_add_shared(process->target, process->maps, deadline, residency);
    return true;
}

bool search_run(struct search *search, struct code_index *index)
{
    struct process *process = index->process;
    *search = (struct search){.started = clock_now()};
    if (process->target->core) {
        list_resident(process, NO_DEADLINE, &search->residency);
        search_resident(search, index);
        return true;
    }
    search->before = activity_read(process->target);
    int64_t deadline = deadline_for(search, process, STACKS_BUDGET / 3);
    if (!list_resident(process, deadline, &search->residency))
        return false;
    search_resident(search, index);
    search->target_ran = activity_between(search->before, activity_read(process->target), NULL, 0);
    return true;
}

struct ranges search_new_pages(const struct search *search, const struct process *process,
                               int64_t deadline)
{
    struct ranges fresh = {0};
    struct residency now = {0};
    if (!search->residency.cut_short && list_resident(process, deadline, &now)) {
        fresh = ranges_copy(&now.present);
        ranges_subtract(&fresh, &search->residency.present);
    }
    residency_free(&now);
    return fresh;
}

void search_free(struct search *search)
{
    residency_free(&search->residency);
    ranges_free(&search->pages);
    ranges_free(&search->blank);
    vector_free(&search->free_chunks.list);
}
