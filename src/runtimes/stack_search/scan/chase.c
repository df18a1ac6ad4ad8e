#include "runtimes/stack_search/scan/chase.h"

#include "base/clock.h"
#include "runtimes/stack_search/scan/search.h"

#define FOLLOWED_PER_FIND 8 /* pages */
#define MOST_PAGES_THROUGH_HEAP 2048
#define RECENT_PAGES 1024

struct chase {
    const struct ranges *uncopied;
    const struct code_index *index;
    struct word_filter into_uncopied;
    /* Their pointers are yet to be followed. */
    struct copied_spans likely; /* stacks, and what the search noted */
    struct copied_spans heap;   /* all else, which may hold a new fiber's record */
    struct ranges next;
    struct hash_map taken;
    uint64_t recent[RECENT_PAGES]; /* most pointers lead to the same few pages */
    int64_t pages_left;
};

void copy_and_keep(struct copier *copier, const struct ranges *wanted, struct copied_spans *copied)
{
    if (wanted->list.count == 0)
        return;
    vector_reserve(&copied->list, copied->list.count + wanted->list.count);
    copier->copy(copier, wanted->list.items, wanted->list.count,
                 copied->list.items + copied->list.count);
    copied->list.count += wanted->list.count;
}

static void want_page(struct chase *chase, uint64_t address)
{
    uint64_t page = align_down(address, SMALL_PAGE);
    uint64_t *recent = &chase->recent[hash_mix(0, page) % RECENT_PAGES];
    if (*recent == page)
        return;
    *recent = page;
    if (!ranges_overlap(chase->uncopied, page, page + SMALL_PAGE) ||
        hash_map_find(&chase->taken, page))
        return;
    hash_map_put(&chase->taken, page, true);
    ranges_add(&chase->next, page, page + SMALL_PAGE);
    chase->pages_left--;
}

static void want_pointed_to(struct chase *chase, struct span span)
{
    struct word_cursor words;
    for (word_cursor_start(&words, span, &chase->into_uncopied); word_cursor_next(&words);) {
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
static void want_from(struct chase *chase, struct copied_spans *sources, int64_t deadline)
{
    while (sources->list.count && chase->pages_left > 0 && !deadline_passed(deadline)) {
        struct span *source = vector_last(&sources->list);
        size_t size = MIN(source->size, 16 * SMALL_PAGE);
        want_pointed_to(chase, (struct span){source->start, size, source->bytes});
        *source = (struct span){source->start + size, source->size - size, source->bytes + size};
        sources->list.count -= source->size == 0;
    }
}

static void start_from(struct chase *chase, struct span span)
{
    if (span.size) {
        want_rest_of_stack(chase, span);
        vector_push(&chase->likely.list, span);
    }
}

static void copy_next(struct chase *chase, struct copier *copier)
{
    AUTO_OWNER(struct copied_spans, list) copied = {0};
    copy_and_keep(copier, &chase->next, &copied);
    chase->next.list.count = 0;
    VECTOR_EACH (span, &copied.list) {
        struct copied_spans *kind =
            want_rest_of_stack(chase, *span) ? &chase->likely : &chase->heap;
        if (span->size)
            vector_push(&kind->list, *span);
    }
}

static void follow(struct chase *chase, struct copier *copier, bool through_heap)
{
    while (!copier->exhausted) {
        want_from(chase, &chase->likely, copier->deadline);
        if (through_heap)
            want_from(chase, &chase->heap, copier->deadline);
        if (chase->next.list.count == 0)
            return;
        copy_next(chase, copier);
    }
}

void chase_pointers(const struct copied_spans *copied, const struct ranges *uncopied,
                    uint64_t patience, const struct code_index *index, struct copier *copier)
{
    struct chase chase = {uncopied, index, word_filter_covering(uncopied),
                          .pages_left = (int64_t)(patience / SMALL_PAGE)};
    VECTOR_EACH (span, &copied->list)
        start_from(&chase, *span);
    for (size_t i = 0; i < copier->thread_count; i++)
        start_from(&chase, copier->threads[i].stack);
    follow(&chase, copier, false);
    // A heap leads on without end, so it comes last and gets little.
    chase.pages_left = MIN(chase.pages_left, MOST_PAGES_THROUGH_HEAP);
    follow(&chase, copier, true);

    vector_free(&chase.likely.list);
    vector_free(&chase.heap.list);
    ranges_free(&chase.next);
    hash_map_free(&chase.taken);
}
