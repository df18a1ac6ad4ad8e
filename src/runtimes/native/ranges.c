#include "runtimes/native/ranges.h"

void ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    struct address_range *last = set->list.count ? vector_last(&set->list) : NULL;
    if (last && start >= last->start && start <= last->end)
        last->end = MAX(last->end, end);
    else
        vector_push(&set->list, (struct address_range){start, end});
}

void ranges_add_all(struct ranges *set, const struct ranges *more)
{
    VECTOR_EACH (range, &more->list)
        ranges_add(set, range->start, range->end);
}

static void replace(struct ranges *set, struct ranges with)
{
    ranges_free(set);
    *set = with;
}

void ranges_tidy(struct ranges *set)
{
    struct ranges tidy = {0};
    vector_sort(&set->list, compare_leading_u64);
    ranges_add_all(&tidy, set);
    replace(set, tidy);
}

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end)
{
    size_t above = vector_upper_bound(&set->list, end - 1);
    return above > 0 && set->list.items[above - 1].end > start;
}

bool ranges_contain(const struct ranges *set, uint64_t address)
{
    return ranges_overlap(set, address, address + 1);
}

uint64_t ranges_size(const struct ranges *set)
{
    uint64_t size = 0;
    VECTOR_EACH (range, &set->list)
        size += range->end - range->start;
    return size;
}

void ranges_subtract(struct ranges *set, const struct ranges *other)
{
    struct ranges rest = {0};
    const struct address_range *holes = other->list.items;
    size_t first = 0;
    VECTOR_EACH (range, &set->list) {
        while (first < other->list.count && holes[first].end <= range->start)
            first++;
        uint64_t from = range->start;
        for (size_t i = first; i < other->list.count && holes[i].start < range->end; i++) {
            ranges_add(&rest, from, holes[i].start);
            from = holes[i].end;
        }
        ranges_add(&rest, from, range->end);
    }
    replace(set, rest);
}

void ranges_intersect(struct ranges *set, const struct ranges *other)
{
    AUTO_RANGES struct ranges outside = {0};
    ranges_add_all(&outside, set);
    ranges_subtract(&outside, other);
    ranges_subtract(set, &outside);
}

void ranges_widen(struct ranges *set, uint64_t margin)
{
    struct ranges wide = {0};
    VECTOR_EACH (range, &set->list)
        ranges_add(&wide, range->start - MIN(margin, range->start), range->end + margin);
    replace(set, wide);
}

void ranges_free(struct ranges *set)
{
    vector_free(&set->list);
}
