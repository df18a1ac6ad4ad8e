/* DWARF's entries, and the scopes that are open at an address. Use it under the module's guard. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#define MAX_SCOPE_DEPTH 512

struct open_scopes {
    Dwarf_Die dies[MAX_SCOPE_DEPTH]; /* the function, then each block or inlined call within */
    size_t count;
};

/* The address is the file's. */
void find_open_scopes(Dwarf_Die *function, uint64_t address, struct open_scopes *scopes);

/* False for a block. */
bool scope_is_call(Dwarf_Die *scope);

/* Follows an attribute that refers to another entry. `to` may be `from`. */
bool die_follow(Dwarf_Die *from, unsigned attribute, Dwarf_Die *to);
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent);
/* Never NULL. */
const char *die_name(Dwarf_Die *die);

#define EACH_CHILD(child, parent)                                                                  \
    for (Dwarf_Die child, *more_##child = dwarf_child(parent, &(child)) == 0 ? &(child) : NULL;    \
         more_##child; more_##child = dwarf_siblingof(&(child), &(child)) == 0 ? &(child) : NULL)
