/* A function's name as its source would spell it: ns::Class::method. */
#pragma once

#include "symbolize/dwarf_index.h"

/*
 * For a subprogram or an inlined call. `symbol` is the ELF symbol of its code, or NULL. The result
 * is in arena, or NULL if the DWARF has no name that is better than the symbol.
 */
const char *qualified_name(struct dwarf_index *index, Dwarf_Die *function, const char *symbol,
                           struct arena *arena);
