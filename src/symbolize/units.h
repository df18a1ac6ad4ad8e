/*
 * From an address to its compilation unit. To reach a unit, libdw sets up every one before it,
 * which touches the whole file. So a unit that refers to no other is opened alone.
 */
#pragma once

#include "modules/dwarf_image.h"
#include "modules/module.h"
#include "symbolize/code_ranges.h"

struct units {
    struct module *module;
    struct elf_file *file;       /* the one with the DWARF */
    struct code_ranges listed;   /* the units in .debug_aranges, by their offsets */
    struct code_ranges unlisted; /* the others, such as clang's */
    bool has_unlisted;
    struct hash_map opened; /* from an offset to its Dwarf_CU */
    VECTOR(struct dwarf_image *) lone;
};

/* For a module that has DWARF. Use all of these under its guard. */
void units_init(struct units *units, struct module *module);
/* The unit's own entry. False if no unit covers the address, which is the file's. */
bool units_find(struct units *units, uint64_t address, Dwarf_Die *root);
void units_free(struct units *units);

/* Warns that libdw found the module's DWARF malformed. */
void warn_malformed_dwarf(struct module *module);
