#include "runtimes/rust/task_kinds.h"

#include "base/key_map.h"
#include "base/text.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf_index.h"

#define MAX_DATA (64 * MIB)

struct cell_types {
    struct key_map by_name; /* of a Dwarf_Die */
    struct hash_map units;  /* that have been looked through */
    struct arena arena;
};

static void index_cells(struct cell_types *cells, Dwarf_Die *scope, const char *const *path)
{
    EACH_CHILD (child, scope) {
        if (*path && same_string(dwarf_diename(&child), *path))
            index_cells(cells, &child, path + 1);
        else if (!*path && starts_with(die_name(&child), "Cell<"))
            key_map_put(&cells->by_name, STRING_KEY(die_name(&child)),
                        (uintptr_t)arena_copy(&cells->arena, &child, sizeof(child)));
    }
}

static const Dwarf_Die *look_in_unit(struct cell_types *cells, Dwarf_Die *unit, const char *name)
{
    if (!hash_map_find(&cells->units, (uintptr_t)unit->addr))
        index_cells(cells, unit, LIST("tokio", "runtime", "task", "core"));
    hash_map_put(&cells->units, (uintptr_t)unit->addr, 0);
    return key_map_pointer(&cells->by_name, STRING_KEY(name));
}

/* An optimizer may have left the type only in some other unit. */
static const Dwarf_Die *find_cell(struct cell_types *cells, Dwarf *dwarf, Dwarf_Die *function,
                                  const char *name)
{
    Dwarf_Die unit;
    const Dwarf_Die *found =
        dwarf_diecu(function, &unit, NULL, NULL) ? look_in_unit(cells, &unit, name) : NULL;
    for (Dwarf_CU *at = NULL;
         !found && dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;)
        found = look_in_unit(cells, &unit, name);
    return found;
}

/* The function is poll<T, S>, and its tasks are a Cell<T, S>. */
static bool read_kind(struct module *module, struct cell_types *cells, uint64_t poll, uint64_t slot,
                      struct task_kind *kind)
{
    struct dwarf_index *index = dwarf_index_of(module);
    struct dwarf_place place;
    if (!index || !dwarf_index_find(index, poll - module->bias, &place) || !place.has_function ||
        !starts_with(die_name(&place.function), "poll<"))
        return false;
    AUTO_FREE(char) name = xasprintf("Cell%s", strchr(die_name(&place.function), '<'));
    const Dwarf_Die *cell = find_cell(cells, module_dwarf(module), &place.function, name);
    if (!cell)
        return false;
    Dwarf_Die type = *cell;
    struct member vtable = {type}, function = {0};
    *kind = (struct task_kind){.owner = {type}, .id = {type}, .stage = {type}};
    if (!member_enter(&vtable, "header.vtable") || !type_of(&vtable.type, &function.type) ||
        !member_enter(&function, "poll") || !member_enter(&kind->owner, "header.owner_id") ||
        !member_enter(&kind->stage, "core.stage"))
        return false;
    kind->vtable = slot - function.offset;
    kind->vtable_offset = vtable.offset;
    if (!member_enter(&kind->id, "core.task_id"))
        kind->id.offset = 0;
    return true;
}

static bool is_poll(struct module *module, uint64_t address)
{
    struct arena arena = {0};
    struct symbol_match match;
    const char *symbol = module_symbol_at(module, address, &arena, &match);
    bool is_it = symbol && match.address == address && strstr(symbol, "4task3raw4poll") &&
                 starts_with(demangle(&arena, symbol), "tokio::runtime::task::raw::poll");
    arena_free(&arena);
    return is_it;
}

void tokio_find_task_kinds(struct module *module, struct memory *live, struct task_kinds *kinds)
{
    GElf_Shdr data, text;
    if (!elf_file_find_section(module->file, ".text", &text) ||
        !elf_file_find_section(module->file, ".data.rel.ro", &data) || data.sh_size > MAX_DATA)
        return;
    uint64_t start = align_up(data.sh_addr + module->bias, sizeof(uint64_t));
    AUTO_FREE(uint64_t) words = xmalloc(data.sh_size + 1);
    size_t count = live->read(live, start, words, data.sh_size) / sizeof(*words);
    struct cell_types cells = {0};
    for (size_t i = 0; i < count; i++) {
        struct task_kind kind;
        if (words[i] - module->bias - text.sh_addr >= text.sh_size || !is_poll(module, words[i]))
            continue;
        if (!read_kind(module, &cells, words[i], start + i * sizeof(*words), &kind))
            kinds->lacks_types = true;
        else
            vector_push(&kinds->list, kind);
    }
    key_map_free(&cells.by_name);
    hash_map_free(&cells.units);
    arena_free(&cells.arena);
}
