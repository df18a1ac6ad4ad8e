/* A module's ELF symbols. They stay in the file, and its virtual addresses are theirs. */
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

struct symbol_source {
    const struct elf_file *file;
    struct span entries, strings;
    size_t word_size, count;
    bool is_full; /* only a full table shows where a label ends */
};

/* The symbols that start in a stretch of addresses. */
struct symbol_bucket {
    uint64_t reach; /* the highest end of a symbol with a size, here and in all buckets before */
    uint32_t last;  /* one more than the index of the last symbol, or 0 */
};

struct symtab {
    VECTOR(struct symbol_source) sources;
    size_t count; /* of their entries, which are numbered through */
    VECTOR(struct symbol_bucket) buckets;
    uint32_t *previous; /* for each symbol, the one before it in its bucket, as in `last` */
    uint64_t lowest;
    unsigned shift; /* a bucket has 1 << shift addresses */
    VECTOR(struct looked_up) lookups;
};

/* Adds the file's SHT_SYMTAB or SHT_DYNSYM, which it borrows. False if that defines nothing. */
bool symtab_add(struct symtab *table, const struct elf_file *file, unsigned section_type);
/* One of table->count entries. False if that defines nothing. */
bool symtab_symbol(const struct symtab *table, size_t index, struct symbol *symbol);
/* Call once, after the last addition. False for want of memory: no address has a symbol then. */
bool symtab_index(struct symtab *table);
/* The symbol that covers address, by the index. */
bool symtab_find(const struct symtab *table, uint64_t address, struct symbol *found);
/* The next of the symbols that start at address, by the index. *cursor starts as 0. */
bool symtab_next_at(const struct symtab *table, uint64_t address, size_t *cursor,
                    struct symbol *symbol);
/*
 * The symbol called name, with any version, or NULL; valid until the next call. Needs no index.
 * O(n) the first time for each name, so call it after the last addition.
 */
const struct symbol *symtab_lookup(struct symtab *table, const char *name);
void symtab_free(struct symtab *table);
