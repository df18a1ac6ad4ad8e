/* The exported symbols as the loader finds them, which needs no section headers. */
#pragma once

#include "modules/elf_file.h"

/* Each span runs to the end of its segment, and has size 0 if the file lacks it. */
struct dynamic_tables {
    struct span symbols;
    struct span strings;
    struct span gnu_hash;
    struct span sysv_hash;
    size_t word_size;
};

struct dynamic_tables dynamic_tables_read(const struct elf_file *file);
size_t dynamic_symbol_count(const struct dynamic_tables *tables);
/* The defined symbol called name. O(1). */
bool dynamic_lookup(const struct dynamic_tables *tables, const char *name, Elf64_Sym *symbol);
