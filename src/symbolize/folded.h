/* Functions with equal code that the compiler or linker has folded into one. */
#pragma once

#include "modules/module.h"

/* Whether functions of other names start where the one around this address does. */
bool is_folded_code(struct module *module, uint64_t address);
/*
 * Replaces the names of such an address with the function that the call before `return_address`
 * meant, where the caller's DWARF says; else with all of them. `caller` may be NULL.
 */
void name_folded_code(struct module *module, uint64_t address, struct module *caller,
                      uint64_t return_address, struct code_names *names);
