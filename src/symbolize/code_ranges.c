#include "symbolize/code_ranges.h"

/* Ranges overlap only where the linker folded equal code, or left discarded code at address 0. */
#define MAX_OVERLAPS 16

/* Linkers mark the code that they discarded with an address of 0 or 1, or with an empty range. */
void code_ranges_add(struct code_ranges *ranges, uint64_t start, uint64_t end, uint64_t owner)
{
    if (start > 1 && start < end)
        vector_push(&ranges->list, (struct code_range){start, end, owner});
    else if (start <= 1)
        ranges->discarded_end = MAX(ranges->discarded_end, end);
}

void code_ranges_add_entry(struct code_ranges *ranges, Dwarf_Die *entry, uint64_t owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        code_ranges_add(ranges, start, end, owner);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *first = left, *second = right;
    int order = compare_u64(first->start, second->start);
    return order ? order : compare_u64(second->owner, first->owner);
}

void code_ranges_sort(struct code_ranges *ranges)
{
    vector_sort(&ranges->list, compare_ranges);
}

const struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address)
{
    size_t index = vector_upper_bound(&ranges->list, .start, address);
    for (size_t tries = 0; index > 0 && tries < MAX_OVERLAPS; index--, tries++)
        if (address < ranges->list.items[index - 1].end)
            return &ranges->list.items[index - 1];
    return NULL;
}
