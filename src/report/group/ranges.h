/* Lists of numbers and numbered names, made short: 4245-4308, node[001-127,130]. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

/* All zeros is an empty set. The strings are borrowed. */
struct name_set {
    VECTOR(struct numbered_name) names;
};

/* A name may be added more than once. NULL is left out. */
void name_set_add(struct name_set *set, const char *name);
/* The same for a name whose digits are no serial number, such as an address. */
void name_set_add_whole(struct name_set *set, const char *name);
/* Sorts the set, drops what is there twice, and returns how many names remain. */
size_t name_set_count(struct name_set *set);
/* Appends at most max_ranges, each name between `quote`s, and then "and N more". Not escaped. */
void name_set_describe(struct name_set *set, struct text *text, const char *quote,
                       size_t max_ranges);
void name_set_free(struct name_set *set);

struct numbered_name {
    const char *name;
    size_t prefix; /* the length of what comes before the number */
    size_t digits; /* 0 if it has no number */
    uint64_t number;
};
