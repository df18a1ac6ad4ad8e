#include "runtimes/native/copy_plan.h"

#include "base/clock.h"

/* Up to this much memory without fibers in it is copied too, so that nothing can be missed. */
#define SMALL_REST (16 * MIB)
#define SMALL_REST_WHEN_ASKED (512 * MIB)
/* Beyond the size of the plan itself. */
#define MOST_FRESH (64 * MIB)
#define MOST_FOLLOWED (16 * MIB)
#define FOLLOWED_PER_FIND 8 /* pages */
#define RECENT_PAGES 1024

static void plan_around(struct ranges *wanted, const struct search *search, uint64_t margin)
{
    ranges_add_all(wanted, &search->pages);
    ranges_widen(wanted, margin);
    free_chunks_add_marks(&search->free_chunks, wanted);
    ranges_tidy(wanted);
    ranges_intersect(wanted, &search->residency.present);
}

size_t copy_plan_make(struct copy_plan *plan, const struct search *search,
                      const struct runtime_context *context)
{
    if (!search->found_slots)
        return 0;
    plan_around(&plan->if_still, search, RECORD_MARGIN);
    plan_around(&plan->if_moved, search, SMALL_PAGE);
    ranges_add_all(&plan->rest, &search->residency.present);
    ranges_subtract(&plan->rest, &plan->if_moved);
    bool asked = context->options->fibers == FIBERS_ALL;
    if (ranges_size(&plan->rest) <= (asked ? SMALL_REST_WHEN_ASKED : SMALL_REST)) {
        ranges_free(&plan->rest);
        ranges_free(&plan->if_moved);
        ranges_add_all(&plan->if_moved, &search->residency.present);
    }
    return ranges_size(search->target_ran ? &plan->if_moved : &plan->if_still);
}

/* Follows pointers out of what was copied, to stacks that were made in memory that had none. */
struct chase {
    const struct ranges *rest;
    const struct code_index *index;
    struct word_filter into_rest;
    VECTOR(struct span) copied;  /* and not yet looked at */
    VECTOR(struct span) sources; /* whose pointers are yet to be followed */
    struct ranges next;
    struct hash_map taken;
    uint64_t recent[RECENT_PAGES]; /* most pointers lead to the same few pages */
    int64_t pages_left;
};

static void copy_all(struct chase *chase, struct copier *copier, const struct ranges *wanted)
{
    if (wanted->list.count == 0)
        return;
    vector_reserve(&chase->copied, chase->copied.count + wanted->list.count);
    copier->copy(copier, wanted->list.items, wanted->list.count,
                 chase->copied.items + chase->copied.count);
    chase->copied.count += wanted->list.count;
}

static void want_page(struct chase *chase, uint64_t address)
{
    uint64_t page = align_down(address, SMALL_PAGE);
    uint64_t *recent = &chase->recent[hash_mix(0, page) % RECENT_PAGES];
    if (*recent == page)
        return;
    *recent = page;
    if (!ranges_overlap(chase->rest, page, page + SMALL_PAGE) || hash_map_find(&chase->taken, page))
        return;
    hash_map_put(&chase->taken, page, true);
    ranges_add(&chase->next, page, page + SMALL_PAGE);
    chase->pages_left--;
}

static void want_pointed_to(struct chase *chase, struct span span)
{
    struct word_cursor words;
    for (word_cursor_start(&words, span, &chase->into_rest); word_cursor_next(&words);) {
        if (words.value - span.start < span.size)
            continue;
        // It may be the address of an object that has a handle further on.
        want_page(chase, words.value);
        want_page(chase, words.value + 4 * RECORD_MARGIN);
    }
}

static bool holds_return_address(const struct chase *chase, struct span span)
{
    struct word_cursor words;
    for (word_cursor_start(&words, span, &chase->index->filter); word_cursor_next(&words);)
        if (code_index_may_be_word(chase->index, words.value))
            return true;
    return false;
}

/* A stack may go on in either direction. Returns whether span is part of one. */
static bool want_rest_of_stack(struct chase *chase, struct span span)
{
    if (!holds_return_address(chase, span))
        return false;
    chase->pages_left += FOLLOWED_PER_FIND;
    want_page(chase, span.start - 1);
    want_page(chase, span.start + span.size);
    return true;
}

/* Takes from the sources while there is credit. What it finds earns more, for the next round. */
static void want_from_sources(struct chase *chase, int64_t deadline)
{
    while (chase->sources.count && chase->pages_left > 0 && !deadline_passed(deadline)) {
        struct span *source = vector_last(&chase->sources);
        size_t size = MIN(source->size, 16 * SMALL_PAGE);
        want_pointed_to(chase, (struct span){source->start, size, source->bytes});
        *source = (struct span){source->start + size, source->size - size, source->bytes + size};
        chase->sources.count -= source->size == 0;
    }
}

static void follow_pointers(struct chase *chase, struct copier *copier)
{
    for (size_t i = 0; i < copier->thread_count; i++)
        vector_push(&chase->copied, copier->threads[i].stack);
    for (bool first = true; chase->copied.count && !copier->exhausted; first = false) {
        VECTOR_EACH (span, &chase->copied)
            if (span->size && (want_rest_of_stack(chase, *span) || first))
                vector_push(&chase->sources, *span);
        want_from_sources(chase, copier->deadline);
        chase->copied.count = 0;
        copy_all(chase, copier, &chase->next);
        chase->next.list.count = 0;
    }
}

/* Keeps the short ranges, which is what a new stack is, and the others while the limit allows. */
static void trim(struct ranges *fresh, uint64_t limit)
{
    uint64_t longest = UINT64_C(1) << 40;
    for (; ranges_size(fresh) > limit; longest /= 4) {
        size_t kept = 0;
        VECTOR_EACH (range, &fresh->list)
            if (range->end - range->start <= longest)
                fresh->list.items[kept++] = *range;
        fresh->list.count = kept;
    }
}

void copy_plan_run(const struct copy_plan *plan, const struct search *search,
                   const struct code_index *index, struct copier *copier)
{
    if (!search->found_slots)
        return;
    struct activity now = activity_read(index->context->target);
    if (!search->target_ran &&
        !activity_between(search->before, now, copier->threads, copier->thread_count)) {
        copier->copy(copier, plan->if_still.list.items, plan->if_still.list.count, NULL);
        return;
    }
    uint64_t planned = ranges_size(&plan->if_moved);
    struct chase chase = {&plan->rest, index, word_filter_covering(&plan->rest),
                          .pages_left = (planned + MOST_FOLLOWED) / SMALL_PAGE};
    copy_all(&chase, copier, &plan->if_moved);
    if (now.cpu < 0 || now.faults != search->before.faults) {
        AUTO_RANGES struct ranges fresh = {0};
        search_new_pages(search, index->context, copier->deadline, &fresh);
        trim(&fresh, planned + MOST_FRESH);
        copy_all(&chase, copier, &fresh);
    }
    if (plan->rest.list.count)
        follow_pointers(&chase, copier);
    vector_free(&chase.copied);
    vector_free(&chase.sources);
    ranges_free(&chase.next);
    hash_map_free(&chase.taken);
}

void copy_plan_free(struct copy_plan *plan)
{
    ranges_free(&plan->if_still);
    ranges_free(&plan->if_moved);
    ranges_free(&plan->rest);
}
