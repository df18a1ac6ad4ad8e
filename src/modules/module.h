/*
 * One loaded ELF file. Its tables are read on first use. Addresses here are the target's, with the
 * load bias applied. A file that turns out to be damaged gets a warning and then answers nothing.
 */
#pragma once

#include "modules/code_source.h"
#include "modules/module_record.h"
#include "modules/symtab.h"

#include <sys/types.h>

/*
 * Takes file, which may be an image of JIT code that has been relocated (bias 0), or NULL with a
 * build ID set afterwards. Borrows search. The caller sets start and end. `guard_id` tells the file
 * from all others, in every worker alike.
 */
struct module *module_new(const struct arch *arch, struct elf_file *file, const char *path,
                          const uint64_t guard_id[2], const struct debug_search *search);
void module_free(struct module *module);

/* Keeps plain data that was worked out from the module's file, for as long as the module lasts. */
void *module_remember(struct module *module, const void *key, const void *bytes, size_t size);
/* That copy, or NULL. */
void *module_recall(const struct module *module, const void *key);

static inline bool module_holds(const struct module *module, uint64_t address)
{
    return address >= module->start && address < module->end;
}

struct module_guard {
    struct module *module; /* NULL if the guard did not open */
    bool is_first_turn;
    int64_t began;
};

struct module_guard module_guard_enter(struct module *module, enum guard_kind kind);
void module_guard_leave(const struct module_guard *guard);

/*
 * Runs the statement that follows under a guard (base/guard.h), unless the module is damaged or its
 * time is up. `kind` is what a failure costs: GUARD_FILE or only GUARD_DEBUG_INFO. The functions
 * below guard themselves, but what they return may point into the file.
 */
#define IN_MODULE(subject, kind)                                                                   \
    for (__attribute__((cleanup(module_guard_leave))) struct module_guard guard_ =                 \
             module_guard_enter(subject, kind);                                                    \
         guard_.is_first_turn; guard_.is_first_turn = false)

struct symbol_match {
    uint64_t address;
    uint64_t size;
};

/* An exported symbol, through the hash table: cheap enough to ask of every module. */
bool module_find_export(struct module *module, const char *name, struct symbol_match *match);
/* Visits each exported variable of that size whose name starts so. O(n). */
void module_each_export(struct module *module, const char *prefix, size_t size,
                        void (*visit)(void *context, const char *name, uint64_t address),
                        void *context);
/* Any symbol, local ones too. O(n), and may open the separate debug file. */
bool module_find_symbol(struct module *module, const char *name, struct symbol_match *match);
/* Visits each function among those symbols. O(n), and may open the separate debug file. */
void module_each_function(struct module *module,
                          void (*visit)(void *context, const char *name,
                                        struct symbol_match symbol),
                          void *context);
/* The name of the symbol covering address, copied to arena, or NULL. match may be NULL. */
const char *module_symbol_at(struct module *module, uint64_t address, struct arena *arena,
                             struct symbol_match *match);
/* All the functions that start where that symbol does, copied to arena. Returns how many. */
size_t module_symbols_at(struct module *module, uint64_t address, struct arena *arena,
                         const char **names, size_t limit);
/* The bounds of the function around address, from the unwind tables or else the symbols. */
bool module_function_at(struct module *module, uint64_t address, struct symbol_match *match);
/* The file's bytes for an address, before relocation. Returns how many it copied. */
size_t module_read(struct module *module, uint64_t address, void *buffer, size_t size);
/*
 * The first data that an exported function addresses relative to the pc, with 0 for the rest. That
 * is how a stripped file gives away a private variable.
 */
void module_data_used_by(struct module *module, const char *function, uint64_t *data, size_t count);

static inline uint64_t module_datum_used_by(struct module *module, const char *function)
{
    uint64_t first;
    module_data_used_by(module, function, &first, 1);
    return first;
}

/* The address of an exported symbol, or 0. */
static inline uint64_t module_export(struct module *module, const char *name)
{
    struct symbol_match match;
    return module_find_export(module, name, &match) ? match.address : 0;
}

/* Copies what follows the first `prefix` in a section, or failing that in the file; or else "". */
void module_text_after(struct module *module, const char *section, const char *prefix, char *text,
                       size_t size);
/* The CFI rule for address, from .eh_frame or .debug_frame. What it points to goes in arena. */
bool module_unwind_rule(struct module *module, uint64_t address, struct arena *arena,
                        struct unwind_rule *rule);

/* The module's DWARF, from its own file or a debug file; or NULL. Use it under IN_MODULE. */
Dwarf *module_dwarf(struct module *module);
/* The file that it is in, with its image open; or NULL. That can cost far less than all of it. */
struct elf_file *module_dwarf_file(struct module *module);
/* What dwarf_image_unit gives for that file. False, with a warning, if it cannot be read. */
struct dwarf_sections;
bool module_dwarf_unit(struct module *module, uint64_t offset, struct dwarf_sections *sections);
/* The full unit behind a skeleton of that DWARF, from a .dwo or .dwp. Ask once for each. */
bool module_split_unit(struct module *module, Dwarf_Die *skeleton, Dwarf_Die *unit);
