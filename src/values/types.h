/* DWARF's types. Use all of this under the module's guard. */
#pragma once

#include "symbolize/scopes.h"

#include <stdint.h>

/* The type of an entry, or what a pointer points to, without typedefs and qualifiers. */
bool type_of(Dwarf_Die *die, Dwarf_Die *type);
/* 0 if it is not known. */
uint64_t type_size(Dwarf_Die *type);

struct member {
    Dwarf_Die type;
    uint64_t offset;
};

/* Moves `at` to a member by a path such as "header.state". A name may have choices, as in "a|b". */
bool member_enter(struct member *at, const char *path);
/* Moves `at` through first members until it is at a pointer or a number. */
bool member_unwrap(struct member *at);
