#include "symbolize/dwarf_index.h"

#include <dwarf.h>

#define MAX_NESTING 64
/* Ranges overlap only where the linker folded equal code, or left discarded code at address 0. */
#define MAX_OVERLAPS 16
#define NO_SCOPE SIZE_MAX

struct range {
    uint64_t start;
    uint64_t end;
    uint64_t owner; /* a unit's offset, or a function's index among the entries */
};

struct ranges {
    VECTOR(struct range) list;
    uint64_t discarded_end; /* how far code that the linker discarded seems to reach */
};

/* A function or a scope. */
struct entry {
    uint64_t position; /* Dwarf_Die.addr, so they are in order */
    size_t scope;      /* an index, or NO_SCOPE */
};

struct unit {
    Dwarf_CU *handle;
    struct ranges functions;
    VECTOR(struct entry) entries;
};

struct dwarf_index {
    struct module *module;
    Dwarf *dwarf;
    struct ranges listed;   /* the units in .debug_aranges */
    struct ranges unlisted; /* the others, such as clang's */
    bool has_unlisted;
    struct hash_map units; /* by Dwarf_CU; a skeleton leads to its split unit */
    VECTOR(struct unit *) owned;
};

void dwarf_index_warn(struct dwarf_index *index)
{
    warnings_add(&index->module->warnings, WARNING_NOTE, "debuginfo_unusable",
                 "part of the DWARF of %s is malformed: %s", index->module->path, dwarf_errmsg(-1));
}

/* Linkers mark the code that they discarded with an address of 0 or 1, or with an empty range. */
static void add_range(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t owner)
{
    if (start > 1 && start < end)
        vector_push(&ranges->list, (struct range){start, end, owner});
    else if (start <= 1)
        ranges->discarded_end = MAX(ranges->discarded_end, end);
}

static void add_ranges_of(struct ranges *ranges, Dwarf_Die *die, uint64_t owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        add_range(ranges, start, end, owner);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *first = left, *second = right;
    int order = compare_u64(first->start, second->start);
    return order ? order : compare_u64(second->owner, first->owner);
}

/* Of equal ranges, the first in the DWARF: that is the copy that the linker kept. */
static const struct range *find_range(const struct ranges *ranges, uint64_t address)
{
    size_t index = vector_upper_bound(&ranges->list, address);
    for (size_t tries = 0; index > 0 && tries < MAX_OVERLAPS; index--, tries++)
        if (address < ranges->list.items[index - 1].end)
            return &ranges->list.items[index - 1];
    return NULL;
}

static void index_listed_units(struct dwarf_index *index)
{
    Dwarf_Aranges *table;
    size_t count;
    if (dwarf_getaranges(index->dwarf, &table, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off unit;
        if (dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &size, &unit) == 0)
            add_range(&index->listed, start, start + size, unit);
    }
    vector_sort(&index->listed.list, compare_ranges);
}

static void index_unlisted_units(struct dwarf_index *index)
{
    struct hash_map listed = {0};
    VECTOR_EACH (range, &index->listed.list)
        hash_map_put(&listed, range->owner, true);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    uint8_t type;
    int status;
    while ((status = dwarf_get_units(index->dwarf, unit, &unit, NULL, &type, &die, NULL)) == 0)
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            !hash_map_find(&listed, dwarf_dieoffset(&die)))
            add_ranges_of(&index->unlisted, &die, dwarf_dieoffset(&die));
    if (status < 0)
        dwarf_index_warn(index);
    hash_map_free(&listed);
    vector_sort(&index->unlisted.list, compare_ranges);
    index->has_unlisted = true;
}

static bool is_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_module ||
           tag == DW_TAG_interface_type || tag == DW_TAG_subprogram;
}

/* False if the entries are malformed. */
static bool index_children(struct unit *unit, Dwarf_Die *parent, size_t scope, unsigned depth)
{
    Dwarf_Die die;
    int status = depth < MAX_NESTING ? dwarf_child(parent, &die) : 1;
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        size_t inner = scope;
        if (is_scope(tag)) {
            inner = unit->entries.count;
            vector_push(&unit->entries, (struct entry){(uintptr_t)die.addr, scope});
        } else if (tag != DW_TAG_lexical_block) {
            continue;
        }
        if (tag == DW_TAG_subprogram &&
            (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)))
            add_ranges_of(&unit->functions, &die, inner);
        if (dwarf_haschildren(&die) > 0 && !index_children(unit, &die, inner, depth + 1))
            return false;
    }
    return status > 0;
}

static struct unit *unit_of(struct dwarf_index *index, Dwarf_CU *handle)
{
    struct unit *unit = hash_map_pointer(&index->units, (uintptr_t)handle);
    if (unit)
        return unit;
    unit = xcalloc(1, sizeof(*unit));
    vector_push(&index->owned, unit);
    hash_map_put(&index->units, (uintptr_t)handle, (uintptr_t)unit);

    Dwarf_Die root, split;
    uint8_t type;
    if (dwarf_cu_info(handle, NULL, &type, &root, NULL, NULL, NULL, NULL) != 0)
        return unit;
    if (type == DW_UT_skeleton) {
        if (!module_split_unit(index->module, &root, &split))
            return unit;
        root = split;
        hash_map_put(&index->units, (uintptr_t)root.cu, (uintptr_t)unit);
    }
    unit->handle = root.cu;
    if (!index_children(unit, &root, NO_SCOPE, 0))
        dwarf_index_warn(index);
    vector_sort(&unit->functions.list, compare_ranges);
    return unit;
}

static Dwarf_Die entry_die(const struct unit *unit, size_t entry)
{
    return (Dwarf_Die){.addr = (void *)(uintptr_t)unit->entries.items[entry].position,
                       .cu = unit->handle};
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_place *place)
{
    const struct range *range = find_range(&index->listed, address);
    if (!range && !index->has_unlisted)
        index_unlisted_units(index);
    if (!range && !(range = find_range(&index->unlisted, address)))
        return false;
    if (!dwarf_offdie(index->dwarf, range->owner, &place->unit)) {
        dwarf_index_warn(index);
        return false;
    }
    const struct unit *unit = unit_of(index, place->unit.cu);
    range = find_range(&unit->functions, address);
    place->has_function = range;
    place->has_lines = address >= unit->functions.discarded_end;
    if (range)
        place->function = entry_die(unit, range->owner);
    return true;
}

bool dwarf_index_scope(struct dwarf_index *index, Dwarf_Die *entry, Dwarf_Die *scope)
{
    const struct unit *unit = unit_of(index, entry->cu);
    size_t after = vector_upper_bound(&unit->entries, (uintptr_t)entry->addr);
    const struct entry *found = after ? &unit->entries.items[after - 1] : NULL;
    if (!found || found->position != (uintptr_t)entry->addr || found->scope == NO_SCOPE)
        return false;
    *scope = entry_die(unit, found->scope);
    return true;
}

static void free_index(void *argument)
{
    struct dwarf_index *index = argument;
    VECTOR_EACH (unit, &index->owned) {
        vector_free(&(*unit)->functions.list);
        vector_free(&(*unit)->entries);
        free(*unit);
    }
    vector_free(&index->owned);
    vector_free(&index->listed.list);
    vector_free(&index->unlisted.list);
    hash_map_free(&index->units);
    free(index);
}

struct dwarf_index *dwarf_index_of(struct module *module)
{
    Dwarf *dwarf = module_dwarf(module);
    if (dwarf && !module->name_index) {
        struct dwarf_index *index = xcalloc(1, sizeof(*index));
        index->module = module;
        index->dwarf = dwarf;
        module->name_index = index;
        module->free_name_index = free_index;
        index_listed_units(index);
    }
    return dwarf ? module->name_index : NULL;
}
