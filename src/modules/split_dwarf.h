/* Joining a skeleton unit with the rest of it, which is in a .dwo file or a .dwp package. */
#pragma once

#include "modules/elf_file.h"

/* The name of the .dwo file that a skeleton unit refers to, or NULL. */
const char *split_dwarf_name(Dwarf_Die *skeleton);
/*
 * The skeleton is one of owner's. `split` may be closed afterwards. After an error that says that
 * `split` lacks the unit, another file may be tried.
 */
MUST_CHECK struct error *split_dwarf_join(const struct elf_file *owner, Dwarf_Die *skeleton,
                                          struct elf_file *split, Dwarf_Die *unit);
