#include "runtimes/stack_search/scan/word_filter.h"

static bool any_portable(const uint8_t *bytes, size_t count, struct address_range range)
{
    for (size_t i = 0; i < count; i++)
        if (word_at(bytes, i) - range.start < range.end - range.start)
            return true;
    return false;
}

static size_t select_portable(const uint8_t *bytes, size_t count, const struct word_filter *filter,
                              uint16_t *indexes)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = word_at(bytes, i) & filter->mask;
        bool passes = false;
        for (size_t range = 0; range < FILTER_RANGES; range++)
            passes |= word - filter->start[range] < filter->size[range];
        indexes[found] = (uint16_t)i;
        found += passes;
    }
    return found;
}

const struct word_scanner portable_word_scanner = {any_portable, select_portable};

struct word_filter word_filter_covering(const struct ranges *set)
{
    struct word_filter filter = {.mask = UINT64_MAX};
    const struct address_range *ranges = set->list.items;
    size_t count = set->list.count;

    // The filter's ranges end at the widest gaps, and bridge the others.
    uint64_t widest[FILTER_RANGES - 1] = {0};
    for (size_t i = 1; i < count; i++) {
        uint64_t gap = ranges[i].start - ranges[i - 1].end;
        for (size_t rank = 0; rank < ARRAY_SIZE(widest); rank++) {
            uint64_t narrower = MIN(gap, widest[rank]);
            widest[rank] = MAX(gap, widest[rank]);
            gap = narrower;
        }
    }
    for (size_t i = 0, used = 0; i < count; i++) {
        bool apart = i == 0 || ranges[i].start - ranges[i - 1].end >= widest[FILTER_RANGES - 2];
        if (apart && used < FILTER_RANGES)
            filter.start[used++] = ranges[i].start;
        filter.size[used - 1] = ranges[i].end - filter.start[used - 1];
    }
    return filter;
}

static struct span after(struct span span, size_t skipped)
{
    return (struct span){span.start + skipped, span.size - skipped, span.bytes + skipped};
}

void word_cursor_start(struct word_cursor *cursor, struct span span,
                       const struct word_filter *filter)
{
    size_t misaligned = align_up(span.start, sizeof(uint64_t)) - span.start;
    cursor->rest = span.size > misaligned ? after(span, misaligned) : (struct span){0};
    cursor->filter = filter;
    cursor->next = cursor->count = 0;
}

bool word_cursor_refill(struct word_cursor *cursor)
{
    const struct word_scanner *scanner = fastest_word_scanner();
    cursor->next = cursor->count = 0;
    while (cursor->count == 0 && cursor->rest.size >= sizeof(uint64_t)) {
        size_t words = MIN(cursor->rest.size / sizeof(uint64_t), PAGE_WORDS);
        cursor->piece = cursor->rest;
        cursor->rest = after(cursor->rest, words * sizeof(uint64_t));
        cursor->count =
            scanner->select(cursor->piece.bytes, words, cursor->filter, cursor->indexes);
    }
    return cursor->count > 0;
}
