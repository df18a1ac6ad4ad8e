/*
 * From an address to its unit and function, and from an entry to the scope around it. Each part is
 * built when it is first needed. Use it under the module's guard; addresses are the file's.
 */
#pragma once

#include "modules/module.h"

struct dwarf_index;

struct dwarf_place {
    Dwarf_Die unit; /* the one with the line table: a skeleton, in split DWARF */
    Dwarf_Die function;
    bool has_function;
    bool has_lines; /* false where the rows of discarded code are mixed in with the real ones */
};

/* The module's index, which it keeps; NULL if it has no DWARF. */
struct dwarf_index *dwarf_index_of(struct module *module);
/* False if no unit covers address. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_place *place);
/* The namespace, type or function in which a function or one of those is declared, if any. */
bool dwarf_index_scope(struct dwarf_index *index, Dwarf_Die *entry, Dwarf_Die *scope);
