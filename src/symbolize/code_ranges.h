/* Ranges of code and what they belong to. Addresses are the file's. */
#pragma once

#include "base/vector.h"

#include <elfutils/libdw.h>

struct code_range {
    uint64_t start;
    uint64_t end;
    uint64_t owner; /* a number that rises in the order of the DWARF */
};

/* All zeros is empty. */
struct code_ranges {
    VECTOR(struct code_range) list;
    uint64_t discarded_end; /* how far code that the linker discarded seems to reach */
};

void code_ranges_add(struct code_ranges *ranges, uint64_t start, uint64_t end, uint64_t owner);
void code_ranges_add_entry(struct code_ranges *ranges, Dwarf_Die *entry, uint64_t owner);
/* Call after the last addition and before code_ranges_find. */
void code_ranges_sort(struct code_ranges *ranges);
/* Or NULL. Of equal ranges, the first in the DWARF: that is the copy that the linker kept. */
const struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address);
