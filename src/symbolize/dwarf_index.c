#include "symbolize/dwarf_index.h"

#include "symbolize/units.h"

#include <dwarf.h>

#define MAX_NESTING 64
#define NO_SCOPE SIZE_MAX

/* A function or a scope. */
struct entry {
    uint64_t position; /* Dwarf_Die.addr, so they are in order */
    size_t scope;      /* an index, or NO_SCOPE */
};

struct unit {
    Dwarf_CU *handle;
    struct code_ranges functions; /* by their index among the entries */
    VECTOR(struct entry) entries;
};

struct dwarf_index {
    struct module *module;
    struct units units;
    struct hash_map indexed; /* by Dwarf_CU; a skeleton leads to its split unit */
    VECTOR(struct unit *) owned;
};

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
            code_ranges_add_entry(&unit->functions, &die, inner);
        if (dwarf_haschildren(&die) > 0 && !index_children(unit, &die, inner, depth + 1))
            return false;
    }
    return status > 0;
}

static struct unit *unit_of(struct dwarf_index *index, Dwarf_CU *handle)
{
    struct unit *unit = hash_map_pointer(&index->indexed, (uintptr_t)handle);
    if (unit)
        return unit;
    unit = xcalloc(1, sizeof(*unit));
    vector_push(&index->owned, unit);
    hash_map_put(&index->indexed, (uintptr_t)handle, (uintptr_t)unit);

    Dwarf_Die root, split;
    uint8_t type;
    if (dwarf_cu_info(handle, NULL, &type, &root, NULL, NULL, NULL, NULL) != 0)
        return unit;
    if (type == DW_UT_skeleton) {
        if (!module_split_unit(index->module, &root, &split))
            return unit;
        root = split;
        hash_map_put(&index->indexed, (uintptr_t)root.cu, (uintptr_t)unit);
    }
    unit->handle = root.cu;
    if (!index_children(unit, &root, NO_SCOPE, 0))
        warn_malformed_dwarf(index->module);
    code_ranges_sort(&unit->functions);
    return unit;
}

static Dwarf_Die entry_die(const struct unit *unit, size_t entry)
{
    return (Dwarf_Die){.addr = (void *)(uintptr_t)unit->entries.items[entry].position,
                       .cu = unit->handle};
}

bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct dwarf_place *place)
{
    if (!units_find(&index->units, address, &place->unit))
        return false;
    const struct unit *unit = unit_of(index, place->unit.cu);
    const struct code_range *range = code_ranges_find(&unit->functions, address);
    place->has_function = range;
    place->has_lines = address >= unit->functions.discarded_end;
    if (range)
        place->function = entry_die(unit, range->owner);
    return true;
}

bool dwarf_index_scope(struct dwarf_index *index, Dwarf_Die *entry, Dwarf_Die *scope)
{
    const struct unit *unit = unit_of(index, entry->cu);
    size_t after = vector_upper_bound(&unit->entries, .position, (uintptr_t)entry->addr);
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
    hash_map_free(&index->indexed);
    units_free(&index->units);
    free(index);
}

struct dwarf_index *dwarf_index_of(struct module *module)
{
    bool has_dwarf = module_dwarf_file(module);
    if (has_dwarf && !module->name_index) {
        struct dwarf_index *index = xcalloc(1, sizeof(*index));
        index->module = module;
        module->name_index = index;
        module->free_name_index = free_index;
        units_init(&index->units, module);
    }
    return has_dwarf ? module->name_index : NULL;
}
