/* What is known of one loaded ELF file. module.h has its functions. */
#pragma once

#include "base/guard.h"
#include "base/hash_map.h"
#include "base/key_map.h"
#include "base/warnings.h"
#include "modules/debug_search.h"

#include <sys/types.h>

struct module {
    uint64_t start; /* the extent of its segments */
    uint64_t end;
    uint64_t bias; /* address - bias is the file's virtual address */
    char *path;
    char *build_id; /* hex, or NULL */
    bool deleted;
    bool is_executable; /* the main program */
    dev_t device;
    uint64_t inode;
    const struct arch *arch;
    struct elf_file *file; /* NULL if only its debug file is to be had */
    const struct debug_search *search;

    /* Shown in each report that has a frame in this module. */
    struct warnings warnings;
    /* An interpreter whose script is shown: its own lines are not worth reading its DWARF for. */
    bool needs_only_symbols;
    uint64_t guard_id[2];
    bool damaged;
    int64_t time_spent; /* in guarded work, for the dump at hand */

    bool dwarf_damaged; /* the symbols and unwind tables still serve */

    /* The mapping by which it was found: an address in it, and that byte's offset in the file. */
    uint64_t anchor;
    uint64_t anchor_offset;
    struct module *enclosing; /* the one between whose segments it lies, or NULL */
    struct key scope;         /* tells which processes it can serve (module_pool.h) */

    struct module_tables *tables;
    /* What src/symbolize keeps for this module, and how to free it. */
    void *name_index;
    void (*free_name_index)(void *name_index);
    struct hash_map remembered;
};
