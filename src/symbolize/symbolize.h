/* Addresses to functions, files, lines and inlined calls. */
#pragma once

#include "modules/module_set.h"

/*
 * Fills names, whose arena is set and whose chain is empty, from a module's DWARF and symbols.
 * False if it has nothing for the address. Indexes are built on first use and kept in the module.
 */
bool symbolize_in_module(struct module *module, uint64_t address, struct code_names *names);

/* The same from the runtimes' sources, then the modules. The chain gets at least one entry. */
void symbolize(const struct code_sources *sources, const struct module_set *modules,
               const struct maps *maps, uint64_t address, struct code_names *names);

/* The symbol that covers an address, as "table" or "table+0x10", in arena; or NULL. */
const char *name_of_data(const struct module_set *modules, uint64_t address, struct arena *arena);
