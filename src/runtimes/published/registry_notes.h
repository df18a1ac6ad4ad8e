/* Finding registries by the ELF note that <stackdump/registry.h> leaves in a module. */
#pragma once

#include "modules/module_set.h"

struct registry_roots {
    VECTOR(uint64_t) addresses; /* of each struct stackdump_root, once */
};

/* Reads only the program headers and notes of files that are open already. */
void registry_roots_find(const struct module_set *modules, struct registry_roots *roots);
