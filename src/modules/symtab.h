/* A module's ELF symbols, indexed. Addresses are virtual addresses of the file. */
#pragma once

#include "base/vector.h"
#include "modules/elf_file.h"

struct symbol {
    uint64_t address;
    uint64_t size;
    const char *name; /* may end in @VERSION; borrowed from the file */
    uint8_t binding;
    uint8_t type;
    uint64_t end; /* of what it covers: a label without a size runs up to the next symbol */
};

struct looked_up {
    char *name;
    struct symbol symbol; /* without a name if there is none */
};

struct symtab {
    VECTOR(struct symbol) symbols;
    VECTOR(uint64_t) reach; /* for each symbol, the highest end of it and all before it */
    VECTOR(struct looked_up) lookups;
    bool was_too_large; /* symbols were left out for want of memory */
};

/* Adds the defined symbols of the file's SHT_SYMTAB or SHT_DYNSYM. False if it has none. */
bool symtab_add(struct symtab *table, const struct elf_file *file, unsigned section_type);
/* Call after the last addition and before symtab_find. */
void symtab_index(struct symtab *table);
/* The symbol covering address, or NULL. Borrowed from table. O(log n). */
const struct symbol *symtab_find(const struct symtab *table, uint64_t address);
/*
 * The symbol called name, with any version, or NULL; valid until the next call. Needs no index.
 * O(n) the first time for each name, so call it after the last addition.
 */
const struct symbol *symtab_lookup(struct symtab *table, const char *name);
void symtab_free(struct symtab *table);
