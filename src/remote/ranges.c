#include "remote/ranges.h"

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

struct ranges ranges_copy(const struct ranges *set)
{
    struct ranges copy = {0};
    vector_reserve(&copy.list, set->list.count);
    VECTOR_EACH (range, &set->list)
        ranges_add(&copy, range->start, range->end);
    return copy;
}

static void replace(struct ranges *set, struct ranges with)
{
    ranges_free(set);
    *set = with;
}

static bool is_tidy(const struct ranges *set)
{
    for (size_t i = 1; i < set->list.count; i++)
        if (set->list.items[i].start <= set->list.items[i - 1].end)
            return false;
    return true;
}

void ranges_tidy(struct ranges *set)
{
    if (is_tidy(set))
        return;
    vector_sort_by(&set->list, .start);
    replace(set, ranges_copy(set));
}

void ranges_unite(struct ranges *set, const struct ranges *other)
{
    struct ranges both = {0};
    size_t next = 0;
    VECTOR_EACH (range, &set->list) {
        for (; next < other->list.count && other->list.items[next].start < range->start; next++)
            ranges_add(&both, other->list.items[next].start, other->list.items[next].end);
        ranges_add(&both, range->start, range->end);
    }
    for (; next < other->list.count; next++)
        ranges_add(&both, other->list.items[next].start, other->list.items[next].end);
    replace(set, both);
}

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end)
{
    size_t above = vector_upper_bound(&set->list, .start, end - 1);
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
    AUTO_OWNER(struct ranges, list) outside = ranges_copy(set);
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
