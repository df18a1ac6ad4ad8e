#include "modules/module.h"

#include "base/clock.h"
#include "base/guard.h"
#include "base/text.h"
#include "modules/cfi.h"
#include "modules/dwarf_image.h"
#include "modules/dynamic.h"
#include "modules/module_debug.h"

#define MAX_NAME_LENGTH (16 * KIB)
#define LONGEST_WORK (60 * SECOND) /* where there is no deadline */

struct module_tables {
    bool has_dynamic, has_symbols, has_index, has_eh_frame, has_debug_frame;
    unsigned guard_depth;
    struct dynamic_tables dynamic;
    struct symtab symbols;
    Dwarf_CFI *eh_frame;
    Dwarf_CFI *debug_frame;
    struct module_debug debug;
};

struct module *module_new(const struct arch *arch, struct elf_file *file, const char *path,
                          const uint64_t guard_id[2], const struct debug_search *search)
{
    struct module *module = xmalloc(sizeof(*module));
    *module = (struct module){
        .path = xstrdup(path),
        .arch = arch,
        .file = file,
        .guard_id = {guard_id[0], guard_id[1]},
        .tables = xcalloc(1, sizeof(*module->tables)),
    };
    // Before it has a deadline: a report without names still needs its build IDs.
    IN_MODULE (module, GUARD_FILE) {
        module->build_id = file ? elf_file_build_id(file) : NULL;
        if (file && elf_file_is_truncated(file))
            warnings_add(&module->warnings, WARNING_NOTE, "module_damaged",
                         "%s is truncated: its section headers are missing", module->path);
    }
    module->search = search;
    return module;
}

void module_free(struct module *module)
{
    if (!module)
        return;
    if (module->name_index)
        module->free_name_index(module->name_index);
    symtab_free(&module->tables->symbols);
    dwarf_cfi_end(module->tables->eh_frame);
    module_debug_free(&module->tables->debug);
    elf_file_close(module->file);
    warnings_free(&module->warnings);
    for (size_t i = 0; i < module->remembered.capacity; i++)
        if (module->remembered.slots[i].used)
            free((void *)(uintptr_t)module->remembered.slots[i].value);
    hash_map_free(&module->remembered);
    free(module->tables);
    free(module->build_id);
    free(module->path);
    free(module);
}

void *module_remember(struct module *module, const void *key, const void *bytes, size_t size)
{
    free(hash_map_pointer(&module->remembered, (uintptr_t)key));
    hash_map_put(&module->remembered, (uintptr_t)key,
                 (uintptr_t)memcpy(xmalloc(size), bytes, size));
    return module_recall(module, key);
}

void *module_recall(const struct module *module, const void *key)
{
    return hash_map_pointer(&module->remembered, (uintptr_t)key);
}

/* A guard is entered for each address, and the exact clock would take longer than the work. */
static int64_t rough_time(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

/* A module may spend as much time as it leaves to the others. */
struct module_guard module_guard_enter(struct module *module, enum guard_kind kind)
{
    bool *damaged = kind == GUARD_FILE ? &module->damaged : &module->dwarf_damaged;
    if (module->damaged || *damaged)
        return (struct module_guard){0};
    int64_t now = rough_time(),
            left = module->search ? module->search->deadline - now : LONGEST_WORK;
    if (left <= 0) {
        warnings_add(&module->warnings, WARNING_NOTE, "names_deadline",
                     "no time was left to read %s; raise --timeout", module->path);
        return (struct module_guard){0};
    }
    // Work inside other work must fail first, or both would.
    int64_t share = (left - module->time_spent) / (module->tables->guard_depth ? 4 : 2);
    struct guard_subject subject = {kind, {module->guard_id[0], module->guard_id[1]}};
    enum guard_result result =
        share > 0 || kind == GUARD_FILE ? guard_enter(subject, now + share) : GUARD_TOO_SLOW;
    if (result == GUARD_OPEN) {
        module->tables->guard_depth++;
        return (struct module_guard){module, true, now - guard_excused()};
    }
    *damaged = true;
    module->time_spent = 0; // What is left of the module gets its turn.
    warnings_add(&module->warnings, WARNING_NOTE,
                 module->damaged ? "module_damaged" : "debuginfo_unusable", "reading %s%s %s",
                 module->damaged ? "" : "the debug information of ", module->path,
                 guard_result_text(result));
    return (struct module_guard){0};
}

void module_guard_leave(const struct module_guard *guard)
{
    if (!guard->module)
        return;
    guard_leave();
    if (!--guard->module->tables->guard_depth)
        guard->module->time_spent += rough_time() - guard_excused() - guard->began;
}

static bool answer(const struct module *module, uint64_t address, uint64_t size, unsigned type,
                   struct symbol_match *match)
{
    if (match)
        *match = (struct symbol_match){address + (type == STT_TLS ? 0 : module->bias), size};
    return true;
}

static const struct dynamic_tables *exports_of(struct module *module)
{
    struct module_tables *tables = module->tables;
    if (!tables->has_dynamic && module->file)
        tables->dynamic = dynamic_tables_read(module->file);
    tables->has_dynamic = true;
    return module->file ? &tables->dynamic : NULL;
}

bool module_find_export(struct module *module, const char *name, struct symbol_match *match)
{
    Elf64_Sym symbol;
    IN_MODULE (module, GUARD_FILE)
        if (exports_of(module) && dynamic_lookup(exports_of(module), name, &symbol))
            return answer(module, symbol.st_value, symbol.st_size, ELF64_ST_TYPE(symbol.st_info),
                          match);
    return false;
}

void module_each_export(struct module *module, const char *prefix, size_t size,
                        void (*visit)(void *context, const char *name, uint64_t address),
                        void *context)
{
    IN_MODULE (module, GUARD_FILE) {
        const struct dynamic_tables *tables = exports_of(module);
        Elf64_Sym symbol;
        for (size_t i = 0, count = tables ? dynamic_symbol_count(tables) : 0;
             i < count && elf_table_symbol(tables->symbols, tables->word_size, i, &symbol); i++) {
            const char *name = symbol.st_size == size && symbol.st_shndx != SHN_UNDEF
                                   ? string_table_at(tables->strings, symbol.st_name)
                                   : NULL;
            if (name && starts_with(name, prefix))
                visit(context, name, module->bias + symbol.st_value);
        }
    }
}

void module_text_after(struct module *module, const char *section, const char *prefix, char *text,
                       size_t size)
{
    memset(text, 0, size);
    IN_MODULE (module, GUARD_FILE) {
        const struct elf_file *file = module->file;
        if (!file)
            break;
        struct span data = elf_file_section(file, section);
        data = data.size ? data : (struct span){.bytes = file->bytes, .size = file->size};
        const uint8_t *found = memmem(data.bytes, data.size, prefix, strlen(prefix));
        size_t at = found ? (size_t)(found - data.bytes) + strlen(prefix) : data.size;
        memcpy(text, data.bytes + at, MIN(data.size - at, size - 1));
    }
}

void module_data_used_by(struct module *module, const char *function, uint64_t *data, size_t count)
{
    struct symbol_match match;
    uint8_t bytes[256];
    memset(data, 0, count * sizeof(*data));
    if (!module_find_export(module, function, &match))
        return;
    struct span code = {match.address,
                        module_read(module, match.address, bytes, MIN(match.size, sizeof(bytes))),
                        bytes};
    struct instruction instruction;
    struct registers pages = {0};
    for (uint64_t at = code.start, found = 0;
         found < count && module->arch->decode(code, at, &instruction); at += instruction.length)
        found += (data[found] = instruction_reference(&pages, &instruction)) != 0;
}

static struct symtab *symbols_of(struct module *module)
{
    struct symtab *symbols = &module->tables->symbols;
    if (module->tables->has_symbols)
        return symbols;
    module->tables->has_symbols = true;
    if (module->file && symtab_add(symbols, module->file, SHT_SYMTAB))
        return symbols;
    IN_MODULE (module, GUARD_DEBUG_INFO) {
        struct elf_file *file = module_debug_file(module, &module->tables->debug);
        if (file && symtab_add(symbols, file, SHT_SYMTAB))
            return symbols;
    }
    if (module->file) {
        // .gnu_debugdata holds just the functions that are not exported.
        struct elf_file *embedded = module_debug_embedded(module, &module->tables->debug);
        if (embedded)
            symtab_add(symbols, embedded, SHT_SYMTAB);
        symtab_add(symbols, module->file, SHT_DYNSYM);
    }
    return symbols;
}

bool module_find_symbol(struct module *module, const char *name, struct symbol_match *match)
{
    if (module_find_export(module, name, match))
        return true;
    const struct symbol *symbol = NULL;
    IN_MODULE (module, GUARD_FILE)
        symbol = symtab_lookup(symbols_of(module), name);
    return symbol && answer(module, symbol->address, symbol->size, symbol->type, match);
}

void module_each_function(struct module *module,
                          void (*visit)(void *context, const char *name,
                                        struct symbol_match symbol),
                          void *context)
{
    IN_MODULE (module, GUARD_FILE) {
        struct symtab *table = symbols_of(module);
        struct symbol symbol;
        for (size_t i = 0; i < table->count; i++)
            if (symtab_symbol(table, i, &symbol) && symbol.type == STT_FUNC)
                visit(context, symbol.name,
                      (struct symbol_match){module->bias + symbol.address, symbol.size});
    }
}

static bool symbol_covering(struct module *module, uint64_t address, struct symbol *found)
{
    struct symtab *symbols = symbols_of(module);
    bool had_index = module->tables->has_index;
    module->tables->has_index = true;
    if (!had_index && !symtab_index(symbols))
        module_warn_of_memory(module);
    return symtab_find(symbols, address - module->bias, found);
}

size_t module_symbols_at(struct module *module, uint64_t address, struct arena *arena,
                         const char **names, size_t limit)
{
    size_t count = 0;
    IN_MODULE (module, GUARD_FILE) {
        struct symbol found, symbol;
        if (!symbol_covering(module, address, &found))
            break;
        for (size_t cursor = 0; count < limit && symtab_next_at(symbols_of(module), found.address,
                                                                &cursor, &symbol);) {
            // In C, a weak symbol is an alias on purpose.
            if (symbol.type == STT_FUNC && symbol.size == found.size &&
                (symbol.binding != STB_WEAK || starts_with(symbol.name, "_Z")))
                names[count++] = arena_strndup(arena, symbol.name, MAX_NAME_LENGTH);
        }
    }
    return count;
}

const char *module_symbol_at(struct module *module, uint64_t address, struct arena *arena,
                             struct symbol_match *match)
{
    IN_MODULE (module, GUARD_FILE) {
        struct symbol symbol;
        // The unwind tables may know of a function, stripped of its symbol, after a label.
        uint64_t start, size;
        if (!symbol_covering(module, address, &symbol) || !symbol.name[0] ||
            (!symbol.size && module->file &&
             cfi_function_bounds(module->file, address - module->bias, &start, &size) &&
             start > symbol.address))
            return NULL;
        answer(module, symbol.address, symbol.size, symbol.type, match);
        return arena_strndup(arena, symbol.name, MAX_NAME_LENGTH);
    }
    return NULL;
}

bool module_function_at(struct module *module, uint64_t address, struct symbol_match *match)
{
    IN_MODULE (module, GUARD_FILE) {
        uint64_t start, size;
        if (module->file &&
            cfi_function_bounds(module->file, address - module->bias, &start, &size))
            return answer(module, start, size, STT_FUNC, match);
        struct symbol symbol;
        if (symbol_covering(module, address, &symbol) && symbol.type != STT_OBJECT)
            return answer(module, symbol.address, symbol.end - symbol.address, STT_FUNC, match);
    }
    return false;
}

size_t module_read(struct module *module, uint64_t address, void *buffer, size_t size)
{
    struct span bytes = {0};
    IN_MODULE (module, GUARD_FILE) {
        bytes = module->file ? elf_file_at(module->file, address - module->bias) : bytes;
        if (bytes.size)
            memcpy(buffer, bytes.bytes, MIN(size, bytes.size));
    }
    return MIN(size, bytes.size);
}

static Dwarf_CFI *debug_frame_of(struct elf_file *file)
{
    GElf_Shdr header;
    // libdw takes the size of its addresses from the image that it is given, which has 64 bits.
    if (!file || elf_word_size(&file->header) != sizeof(uint64_t) ||
        (!elf_file_find_section(file, ".debug_frame", &header) &&
         !elf_file_find_section(file, ".zdebug_frame", &header)))
        return NULL;
    Dwarf *dwarf;
    AUTO_ERROR struct error *error = elf_file_dwarf(file, &dwarf); // Naming reports it.
    return dwarf ? dwarf_getcfi(dwarf) : NULL;
}

bool module_unwind_rule(struct module *module, uint64_t address, struct arena *arena,
                        struct unwind_rule *rule)
{
    struct module_tables *tables = module->tables;
    IN_MODULE (module, GUARD_FILE) {
        if (!tables->has_eh_frame && module->file)
            tables->eh_frame = dwarf_getcfi_elf(module->file->elf);
        tables->has_eh_frame = true;
        if (cfi_rule(tables->eh_frame, module->arch, address - module->bias, arena, rule))
            return true;
    }
    IN_MODULE (module, GUARD_DEBUG_INFO) {
        if (!tables->has_debug_frame && !(tables->debug_frame = debug_frame_of(module->file)))
            tables->debug_frame = debug_frame_of(module_debug_file(module, &tables->debug));
        tables->has_debug_frame = true;
        return cfi_rule(tables->debug_frame, module->arch, address - module->bias, arena, rule);
    }
    return false;
}

Dwarf *module_dwarf(struct module *module)
{
    return module->dwarf_damaged ? NULL : module_debug_dwarf(module, &module->tables->debug);
}

struct elf_file *module_dwarf_file(struct module *module)
{
    return module->dwarf_damaged ? NULL : module_debug_readable(module, &module->tables->debug);
}

bool module_dwarf_unit(struct module *module, uint64_t offset, struct dwarf_sections *sections)
{
    return module_debug_unit(module, &module->tables->debug, offset, sections);
}

bool module_split_unit(struct module *module, Dwarf_Die *skeleton, Dwarf_Die *unit)
{
    return module_debug_split_unit(module, &module->tables->debug, skeleton, unit);
}
