/* Sets of addresses. All zeros is an empty set. */
#pragma once

#include "snapshot/copier.h"

struct ranges {
    VECTOR(struct address_range) list;
};

/* Additions in ascending order keep the set tidy. After any others, call ranges_tidy. */
void ranges_add(struct ranges *set, uint64_t start, uint64_t end);
struct ranges ranges_copy(const struct ranges *set);
/* Sorts, and joins what touches. All below need tidy sets, and leave them so. */
void ranges_tidy(struct ranges *set);

bool ranges_contain(const struct ranges *set, uint64_t address);
bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end);
uint64_t ranges_size(const struct ranges *set);
void ranges_unite(struct ranges *set, const struct ranges *other);
void ranges_intersect(struct ranges *set, const struct ranges *other);
void ranges_subtract(struct ranges *set, const struct ranges *other);
/* Extends each range on both sides. */
void ranges_widen(struct ranges *set, uint64_t margin);
void ranges_free(struct ranges *set);
