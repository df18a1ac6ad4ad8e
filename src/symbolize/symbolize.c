#include "symbolize/symbolize.h"

#include "symbolize/demangle.h"
#include "symbolize/qualified_name.h"
#include "symbolize/scopes.h"
#include "symbolize/units.h"

#include <dwarf.h>
#include <inttypes.h>

struct lookup {
    struct module *module;
    uint64_t address; /* in the file */
    struct code_names *names;
    bool lacks_dwarf;
};

static const char *copy_path(struct arena *arena, const char *path)
{
    return path ? arena_strndup(arena, path, PATH_MAX) : NULL;
}

static struct code_name line_at(struct lookup *lookup, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_hasattr(unit, DW_AT_stmt_list) && dwarf_getsrclines(unit, &lines, &count) != 0)
        warn_malformed_dwarf(lookup->module);
    Dwarf_Line *row = dwarf_getsrc_die(unit, lookup->address);
    int line, column;
    if (!row || dwarf_lineno(row, &line) != 0 || dwarf_linecol(row, &column) != 0)
        return (struct code_name){0};
    return (struct code_name){
        .file = copy_path(lookup->names->arena, dwarf_linesrc(row, NULL, NULL)),
        .line = (unsigned)MAX(line, 0),
        .column = (unsigned)MAX(column, 0),
    };
}

static struct code_name call_site_of(Dwarf_Die *call, Dwarf_Die *unit, struct arena *arena)
{
    struct code_name site = {
        .line = (unsigned)die_number(call, DW_AT_call_line, 0),
        .column = (unsigned)die_number(call, DW_AT_call_column, 0),
    };
    Dwarf_Word file = die_number(call, DW_AT_call_file, UINT64_MAX);
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(unit, &files, &count) == 0 && file < count)
        site.file = copy_path(arena, dwarf_filesrc(files, file, NULL, NULL));
    return site;
}

static void name_from_dwarf(struct lookup *lookup)
{
    struct code_names *names = lookup->names;
    struct dwarf_index *index = dwarf_index_of(lookup->module);
    struct dwarf_place place;
    lookup->lacks_dwarf = !index;
    if (!index || !dwarf_index_find(index, lookup->address, &place))
        return;

    struct code_name name = place.has_lines ? line_at(lookup, &place.unit) : (struct code_name){0};
    if (!place.has_function) {
        if (name.file)
            vector_push(&names->chain, name);
        return;
    }
    struct open_scopes scopes;
    find_open_scopes(&place.function, lookup->address, &scopes);
    for (size_t depth = scopes.count; depth-- > 0;) {
        Dwarf_Die *call = &scopes.dies[depth];
        if (!scope_is_call(call))
            continue;
        name.function = qualified_name(index, call, depth ? NULL : names->symbol, names->arena);
        vector_push(&names->chain, name);
        if (depth)
            name = call_site_of(call, &place.unit, names->arena);
    }
}

static void warn_nameless(struct module *module)
{
    if (module->inode == 0 && module->file) // The vDSO and JIT code have no package to install.
        return;
    if (module->file && module->file->owned_image && !module->device) // A core's missing file.
        return;
    warnings_add(&module->warnings, WARNING_NOTE, "debuginfo_missing",
                 "%s has no debug information, so some frames have no name; install its debug "
                 "package, or use --debuginfo-path or --debuginfod",
                 module->path);
}

bool symbolize_in_module(struct module *module, uint64_t address, struct code_names *names)
{
    names->symbol = module_symbol_at(module, address, names->arena, NULL);

    struct lookup lookup = {module, address - module->bias, names};
    if (!module->needs_only_symbols)
        IN_MODULE (module, GUARD_DEBUG_INFO)
            name_from_dwarf(&lookup);

    if (names->symbol && !names->chain.count)
        vector_push(&names->chain, (struct code_name){0});
    if (names->symbol && !vector_last(&names->chain)->function)
        vector_last(&names->chain)->function = demangle(names->arena, names->symbol);
    if (!names->chain.count && lookup.lacks_dwarf)
        warn_nameless(module);
    return names->chain.count > 0;
}

static bool name_from_sources(const struct code_sources *sources, uint64_t address,
                              struct code_names *names)
{
    VECTOR_EACH (source, &sources->list) {
        if ((*source)->name && (*source)->name(*source, address, names))
            return true;
        names->chain.count = 0;
    }
    return false;
}

void symbolize(const struct code_sources *sources, const struct module_set *modules,
               const struct maps *maps, uint64_t address, struct code_names *names)
{
    struct module *module = module_set_find(modules, address);
    if (!name_from_sources(sources, address, names) && module)
        symbolize_in_module(module, address, names);
    if (!names->chain.count)
        vector_push(&names->chain, (struct code_name){0});

    const struct mapping *mapping = module || names->origin ? NULL : maps_find(maps, address);
    if (mapping)
        names->origin =
            mapping->path[0] ? arena_strdup(names->arena, mapping->path) : "[anonymous]";
    VECTOR_EACH (source, &sources->list)
        if ((*source)->refine)
            (*source)->refine(*source, address, names);
}

const char *name_of_data(const struct module_set *modules, uint64_t address, struct arena *arena)
{
    struct module *module = module_set_find(modules, address);
    struct symbol_match match;
    const char *name = module ? module_symbol_at(module, address, arena, &match) : NULL;
    if (!name || address - match.address >= match.size)
        return NULL;
    name = demangle(arena, name);
    return address == match.address
               ? name
               : arena_printf(arena, "%s+%#" PRIx64, name, address - match.address);
}
