#include "runtimes/rust/task_kinds.h"

#include "base/text.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf_index.h"

#include <dwarf.h>

#define MAX_DATA (64 * MIB)

static bool find_in_namespaces(Dwarf_Die scope, const char *const *path, Dwarf_Die *found)
{
    EACH_CHILD (child, &scope) {
        if (!same_string(dwarf_diename(&child), *path))
            continue;
        *found = child;
        if (!path[1] || find_in_namespaces(child, path + 1, found))
            return true;
    }
    return false;
}

/* The function is poll<T, S>, and its tasks are a Cell<T, S>. */
static bool read_kind(struct module *module, uint64_t poll, uint64_t slot, struct task_kind *kind)
{
    struct dwarf_index *index = dwarf_index_of(module);
    struct dwarf_place place;
    if (!index || !dwarf_index_find(index, poll - module->bias, &place) || !place.has_function ||
        !starts_with(die_name(&place.function), "poll<"))
        return false;
    AUTO_FREE char *name = xasprintf("Cell%s", strchr(die_name(&place.function), '<'));
    Dwarf_Die declaration = place.function, unit, type;
    die_follow(&declaration, DW_AT_abstract_origin, &declaration);
    if (!dwarf_diecu(&declaration, &unit, NULL, NULL) ||
        !find_in_namespaces(unit, LIST("tokio", "runtime", "task", "core", name), &type))
        return false;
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
    AUTO_FREE uint64_t *words = xmalloc(data.sh_size + 1);
    size_t count = live->read(live, start, words, data.sh_size) / sizeof(*words);
    for (size_t i = 0; i < count; i++) {
        struct task_kind kind;
        if (words[i] - module->bias - text.sh_addr >= text.sh_size || !is_poll(module, words[i]))
            continue;
        if (!read_kind(module, words[i], start + i * sizeof(*words), &kind))
            kinds->lacks_types = true;
        else
            vector_push(&kinds->list, kind);
    }
}
