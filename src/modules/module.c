#include "modules/module.h"

#include "base/clock.h"
#include "base/guard.h"
#include "base/text.h"
#include "modules/cfi.h"
#include "modules/dwarf_image.h"
#include "modules/dynamic.h"
#include "modules/module_debug.h"

#define MAX_NAME_LENGTH (16 * KIB)

struct module_tables {
    bool has_dynamic, has_symbols, has_index, has_eh_frame, has_debug_frame;
    unsigned guard_depth;
    struct dynamic_tables dynamic;
    struct symtab symbols;
    Dwarf_CFI *eh_frame;
    Dwarf_CFI *debug_frame;
    struct module_debug debug;
};

/* The arguments and results of one piece of guarded work. */
struct query {
    struct module *module;
    uint64_t address; /* in the file */
    const char *name;
    struct arena *arena;
    struct unwind_rule *rule;
    void *buffer;
    size_t size;
    struct symbol_match match;
    bool found;
};

static void read_identity(void *argument)
{
    struct module *module = argument;
    module->build_id = elf_file_build_id(module->file);
    if (elf_file_is_truncated(module->file))
        warnings_add(&module->warnings, WARNING_NOTE, "module_damaged",
                     "%s is truncated: its section headers are missing", module->path);
}

static bool run_guarded(struct module *module, int64_t deadline, bool *damaged,
                        void (*work)(void *), void *argument)
{
    unsigned depth = module->tables->guard_depth++;
    int64_t started = clock_now() - guard_excused();
    enum guard_result result = guard_run(deadline, work, argument);
    module->tables->guard_depth = depth;
    if (depth == 0)
        module->time_spent += clock_now() - guard_excused() - started;
    if (result == GUARD_DONE)
        return true;

    *damaged = true;
    module->time_spent = 0; // What is left of the module gets its turn.
    warnings_add(&module->warnings, WARNING_NOTE,
                 module->damaged ? "module_damaged" : "debuginfo_unusable", "reading %s%s %s",
                 module->damaged ? "" : "the debug information of ", module->path,
                 guard_result_text(result));
    return false;
}

struct module *module_new(const struct arch *arch, struct elf_file *file, const char *path,
                          uint64_t bias, const struct debug_search *search)
{
    struct module *module = xmalloc(sizeof(*module));
    *module = (struct module){
        .bias = bias,
        .path = xstrdup(path),
        .arch = arch,
        .file = file,
        .search = search,
        .tables = xcalloc(1, sizeof(*module->tables)),
    };
    // Even past the deadline: a report without names still needs its build IDs.
    if (file)
        run_guarded(module, clock_now() + SECOND, &module->damaged, read_identity, module);
    return module;
}

static void free_contents(void *argument)
{
    struct module *module = argument;
    if (module->name_index)
        module->free_name_index(module->name_index);
    symtab_free(&module->tables->symbols);
    dwarf_cfi_end(module->tables->eh_frame);
    module_debug_free(&module->tables->debug);
    elf_file_close(module->file);
}

void module_free(struct module *module)
{
    if (!module)
        return;
    // Abandoned work may have left the tables half-made.
    guard_run(clock_now() + 5 * SECOND, free_contents, module);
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

void module_remember(struct module *module, const void *key, const void *bytes, size_t size)
{
    free(hash_map_pointer(&module->remembered, (uintptr_t)key));
    hash_map_put(&module->remembered, (uintptr_t)key,
                 (uintptr_t)memcpy(xmalloc(size), bytes, size));
}

bool module_recall(const struct module *module, const void *key, void *bytes, size_t size)
{
    const void *kept = hash_map_pointer(&module->remembered, (uintptr_t)key);
    return kept && memcpy(bytes, kept, size);
}

/* A module may spend as much time as it leaves to the others. */
static bool run_in_share(struct module *module, bool *damaged, void (*work)(void *), void *argument)
{
    if (module->damaged || *damaged)
        return false;
    int64_t now = clock_now();
    int64_t deadline = module->search ? module->search->deadline : NO_DEADLINE;
    if (now >= deadline) {
        warnings_add(&module->warnings, WARNING_NOTE, "names_deadline",
                     "no time was left to read %s; raise --timeout", module->path);
        return false;
    }
    // Work inside other work must fail first, or both would.
    int64_t share = (deadline - now - module->time_spent) / (module->tables->guard_depth ? 4 : 2);
    return run_guarded(module, now + share, damaged, work, argument);
}

bool module_guarded(struct module *module, void (*work)(void *), void *argument)
{
    return run_in_share(module, &module->damaged, work, argument);
}

bool module_guarded_dwarf(struct module *module, void (*work)(void *), void *argument)
{
    return run_in_share(module, &module->dwarf_damaged, work, argument);
}

static bool ask(void (*work)(void *), struct query *query, struct symbol_match *match)
{
    if (!module_guarded(query->module, work, query) || !query->found)
        return false;
    if (match)
        *match = query->match;
    return true;
}

static void answer(struct query *query, uint64_t address, uint64_t size, unsigned type)
{
    query->found = true;
    query->match.address = address + (type == STT_TLS ? 0 : query->module->bias);
    query->match.size = size;
}

static void find_export(void *argument)
{
    struct query *query = argument;
    struct module_tables *tables = query->module->tables;
    if (!tables->has_dynamic)
        tables->dynamic = dynamic_tables_read(query->module->file);
    tables->has_dynamic = true;
    Elf64_Sym symbol;
    if (dynamic_lookup(&tables->dynamic, query->name, &symbol))
        answer(query, symbol.st_value, symbol.st_size, ELF64_ST_TYPE(symbol.st_info));
}

bool module_find_export(struct module *module, const char *name, struct symbol_match *match)
{
    return module->file && ask(find_export, &(struct query){module, .name = name}, match);
}

static void add_debug_file_symbols(void *argument)
{
    struct query *query = argument;
    struct module_tables *tables = query->module->tables;
    struct elf_file *file = module_debug_file(query->module, &tables->debug);
    query->found = file && symtab_add(&tables->symbols, file, SHT_SYMTAB);
}

static struct symtab *symbols_of(struct module *module)
{
    struct symtab *symbols = &module->tables->symbols;
    if (module->tables->has_symbols)
        return symbols;
    module->tables->has_symbols = true;
    if (module->file && symtab_add(symbols, module->file, SHT_SYMTAB))
        return symbols;

    struct query query = {module};
    if (module_guarded_dwarf(module, add_debug_file_symbols, &query) && query.found)
        return symbols;
    symbols->symbols.count = 0;
    if (module->file) {
        // .gnu_debugdata holds just the functions that are not exported.
        struct elf_file *embedded = module_debug_embedded(module, &module->tables->debug);
        if (embedded)
            symtab_add(symbols, embedded, SHT_SYMTAB);
        symtab_add(symbols, module->file, SHT_DYNSYM);
    }
    return symbols;
}

static void find_symbol(void *argument)
{
    struct query *query = argument;
    const struct symbol *symbol = symtab_lookup(symbols_of(query->module), query->name);
    if (symbol)
        answer(query, symbol->address, symbol->size, symbol->type);
}

bool module_find_symbol(struct module *module, const char *name, struct symbol_match *match)
{
    return module_find_export(module, name, match) ||
           ask(find_symbol, &(struct query){module, .name = name}, match);
}

static const struct symbol *symbol_covering(struct module *module, uint64_t address)
{
    struct symtab *symbols = symbols_of(module);
    if (!module->tables->has_index && symbols->was_too_large)
        module_warn_of_memory(module);
    if (!module->tables->has_index)
        symtab_index(symbols);
    module->tables->has_index = true;
    return symtab_find(symbols, address);
}

static void find_symbol_at(void *argument)
{
    struct query *query = argument;
    const struct symbol *symbol = symbol_covering(query->module, query->address);
    if (!symbol || !symbol->name[0])
        return;
    // The unwind tables may know of a function, stripped of its symbol, that begins after a label.
    uint64_t start, size;
    if (!symbol->size && query->module->file &&
        cfi_function_bounds(query->module->file, query->address, &start, &size) &&
        start > symbol->address)
        return;
    answer(query, symbol->address, symbol->size, symbol->type);
    query->name = arena_strndup(query->arena, symbol->name, MAX_NAME_LENGTH);
}

static void list_symbols_at(void *argument)
{
    struct query *query = argument;
    const struct symbol *found = symbol_covering(query->module, query->address);
    const struct symtab *table = symbols_of(query->module);
    size_t at = found ? vector_upper_bound(&table->symbols, found->address) : 0,
           limit = query->size;
    for (query->size = 0;
         at-- > 0 && table->symbols.items[at].address == found->address && query->size < limit;) {
        const struct symbol *symbol = &table->symbols.items[at];
        // In C, a weak symbol is an alias on purpose.
        if (symbol->type == STT_FUNC && symbol->size == found->size &&
            (symbol->binding != STB_WEAK || starts_with(symbol->name, "_Z")))
            ((const char **)query->buffer)[query->size++] =
                arena_strndup(query->arena, symbol->name, MAX_NAME_LENGTH);
    }
}

size_t module_symbols_at(struct module *module, uint64_t address, struct arena *arena,
                         const char **names, size_t limit)
{
    struct query query = {module, address - module->bias, .arena = arena, .buffer = names,
                          .size = limit};
    return module_guarded(module, list_symbols_at, &query) ? query.size : 0;
}

const char *module_symbol_at(struct module *module, uint64_t address, struct arena *arena,
                             struct symbol_match *match)
{
    struct query query = {module, address - module->bias, .arena = arena};
    return ask(find_symbol_at, &query, match) ? query.name : NULL;
}

static void find_function_at(void *argument)
{
    struct query *query = argument;
    uint64_t start, size;
    if (query->module->file &&
        cfi_function_bounds(query->module->file, query->address, &start, &size)) {
        answer(query, start, size, STT_FUNC);
        return;
    }
    const struct symbol *symbol = symbol_covering(query->module, query->address);
    if (symbol && symbol->type != STT_OBJECT)
        answer(query, symbol->address, symbol->end - symbol->address, STT_FUNC);
}

bool module_function_at(struct module *module, uint64_t address, struct symbol_match *match)
{
    return ask(find_function_at, &(struct query){module, address - module->bias}, match);
}

static void copy_bytes(void *argument)
{
    struct query *query = argument;
    struct span bytes = elf_file_at(query->module->file, query->address);
    query->size = MIN(query->size, bytes.size);
    query->found = query->size > 0;
    if (query->found)
        memcpy(query->buffer, bytes.bytes, query->size);
}

size_t module_read(struct module *module, uint64_t address, void *buffer, size_t size)
{
    struct query query = {module, address - module->bias, .buffer = buffer, .size = size};
    return module->file && ask(copy_bytes, &query, NULL) ? query.size : 0;
}

static void find_eh_frame_rule(void *argument)
{
    struct query *query = argument;
    struct module *module = query->module;
    if (!module->tables->has_eh_frame)
        module->tables->eh_frame = dwarf_getcfi_elf(module->file->elf);
    module->tables->has_eh_frame = true;
    query->found =
        cfi_rule(module->tables->eh_frame, module->arch, query->address, query->arena, query->rule);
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

static void find_debug_frame_rule(void *argument)
{
    struct query *query = argument;
    struct module *module = query->module;
    struct module_tables *tables = module->tables;
    if (!tables->has_debug_frame && !(tables->debug_frame = debug_frame_of(module->file)))
        tables->debug_frame = debug_frame_of(module_debug_file(module, &tables->debug));
    tables->has_debug_frame = true;
    query->found =
        cfi_rule(tables->debug_frame, module->arch, query->address, query->arena, query->rule);
}

bool module_unwind_rule(struct module *module, uint64_t address, struct arena *arena,
                        struct unwind_rule *rule)
{
    struct query query = {module, address - module->bias, .arena = arena, .rule = rule};
    if (module->file && ask(find_eh_frame_rule, &query, NULL))
        return true;
    return module_guarded_dwarf(module, find_debug_frame_rule, &query) && query.found;
}

Dwarf *module_dwarf(struct module *module)
{
    return module->dwarf_damaged ? NULL : module_debug_dwarf(module, &module->tables->debug);
}

struct elf_file *module_dwarf_file(struct module *module)
{
    return module_debug_file(module, &module->tables->debug);
}

bool module_split_unit(struct module *module, Dwarf_Die *skeleton, Dwarf_Die *unit)
{
    return module_debug_split_unit(module, &module->tables->debug, skeleton, unit);
}
