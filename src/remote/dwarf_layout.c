#include "remote/dwarf_layout.h"

#include "base/key_map.h"
#include "base/text.h"

#include <dwarf.h>

#define MAX_ANONYMOUS_DEPTH 8
#define MAX_TYPE_SIZE (64 * MIB)

struct lookup {
    struct key_map wanted; /* by a type's name: 0, or its place in `types` plus 1 */
    VECTOR(Dwarf_Die) types;
};

/* A member, in bits. */
struct place {
    Dwarf_Die type;
    uint64_t start;
    uint64_t width; /* of a bit field, or 0 */
};

static bool number_of(Dwarf_Die *die, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

static bool is_complete_record(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
            tag == DW_TAG_enumeration_type) &&
           !dwarf_hasattr(die, DW_AT_declaration);
}

static bool place_member(Dwarf_Die *member, uint64_t parent_start, struct place *place)
{
    Dwarf_Word bytes = 0, bits = 0, width = 0, from_top, unit_size;
    if (dwarf_hasattr(member, DW_AT_data_member_location) &&
        !number_of(member, DW_AT_data_member_location, &bytes))
        return false;
    number_of(member, DW_AT_bit_size, &width);
    number_of(member, DW_AT_data_bit_offset, &bits);
    // Before DWARF 5, a bit field is counted from the most significant bit of its unit.
    if (number_of(member, DW_AT_bit_offset, &from_top) &&
        number_of(member, DW_AT_byte_size, &unit_size))
        bits = unit_size * 8 - from_top - width;
    place->start = parent_start + bytes * 8 + bits;
    place->width = width;
    return type_of(member, &place->type);
}

/* Moves place from a record to its member of that name. */
static bool enter_member(struct place *place, const char *name, size_t length, int depth)
{
    Dwarf_Die member;
    if (depth > MAX_ANONYMOUS_DEPTH || !is_complete_record(&place->type) ||
        dwarf_child(&place->type, &member) != 0)
        return false;
    do {
        int tag = dwarf_tag(&member);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&member, DW_AT_declaration))
            continue;
        const char *own_name = dwarf_diename(&member);
        if (own_name && (strncmp(own_name, name, length) != 0 || own_name[length] != '\0'))
            continue;
        struct place inner;
        if (place_member(&member, place->start, &inner) &&
            (own_name || enter_member(&inner, name, length, depth + 1))) {
            *place = inner;
            return true;
        }
    } while (dwarf_siblingof(&member, &member) == 0);
    return false;
}

static bool find_constant(Dwarf_Die *type, const char *name, struct field_place *found)
{
    Dwarf_Die constant;
    for (int is_over = dwarf_child(type, &constant); !is_over;
         is_over = dwarf_siblingof(&constant, &constant))
        if (same_string(dwarf_diename(&constant), name))
            return number_of(&constant, DW_AT_const_value, &found->offset);
    return false;
}

static bool want_type(void *source, const char *type, const char *name, struct field_place *place)
{
    (void)name, (void)place;
    key_map_put(&((struct lookup *)source)->wanted, STRING_KEY(type), 0);
    return false;
}

static bool find_field(void *source, const char *type, const char *path, struct field_place *found)
{
    const struct lookup *lookup = source;
    uint64_t number = *key_map_find(&lookup->wanted, STRING_KEY(type));
    if (!number)
        return false;
    struct place place = {.type = lookup->types.items[number - 1]};
    if (dwarf_tag(&place.type) == DW_TAG_enumeration_type)
        return find_constant(&place.type, path, found);
    while (*path) {
        size_t length = strcspn(path, ".");
        if (!enter_member(&place, path, length, 0))
            return false;
        path += length + (path[length] == '.');
    }
    Dwarf_Word size = (place.start % 8 + place.width + 7) / 8;
    // An array at the end of a struct has no size.
    if (!place.width && (dwarf_aggregate_size(&place.type, &size) != 0 || !size))
        size = dwarf_tag(&place.type) == DW_TAG_array_type ? found->size : 0;
    *found = (struct field_place){place.start / 8, size, place.start % 8, place.width};
    return place.width <= 64 && size <= MAX_TYPE_SIZE && found->offset <= MAX_TYPE_SIZE;
}

static void note_type(struct lookup *lookup, Dwarf_Die *die)
{
    if (dwarf_tag(die) != DW_TAG_typedef && !is_complete_record(die))
        return;
    const char *name = dwarf_diename(die);
    uint64_t *number = name ? key_map_find(&lookup->wanted, STRING_KEY(name)) : NULL;
    Dwarf_Die record;
    if (!number || *number || dwarf_peel_type(die, &record) != 0 || !is_complete_record(&record))
        return;
    vector_push(&lookup->types, record);
    *number = lookup->types.count;
}

static void note_types(struct lookup *lookup, Dwarf_Die *unit)
{
    Dwarf_Die die;
    for (int is_over = dwarf_child(unit, &die); !is_over; is_over = dwarf_siblingof(&die, &die))
        note_type(lookup, &die);
}

void layout_amend_by_dwarf(struct layout *layout, const struct field *fields, size_t count,
                           Dwarf *dwarf, Dwarf_Die *only_unit)
{
    struct lookup lookup = {0};
    layout_amend(layout, fields, count, want_type, &lookup);
    if (only_unit)
        note_types(&lookup, only_unit);
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; !only_unit && lookup.types.count < lookup.wanted.by_hash.count &&
                                dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;)
        note_types(&lookup, &root);
    layout_amend(layout, fields, count, find_field, &lookup);
    key_map_free(&lookup.wanted);
    vector_free(&lookup.types);
}

bool layout_from_dwarf(struct layout *layout, const struct field *fields, size_t count,
                       struct module *module)
{
    const struct layout *known = module_recall(module, fields);
    if (known)
        return !(*layout = *known).missing_basic;
    IN_MODULE (module, GUARD_DEBUG_INFO) {
        Dwarf *dwarf = module_dwarf(module);
        if (!dwarf)
            break;
        *layout = (struct layout){0};
        layout_amend_by_dwarf(layout, fields, count, dwarf, NULL);
        module_remember(module, fields, layout, sizeof(*layout));
        return !layout->missing_basic;
    }
    return layout_from_places(layout, fields, count, (struct layout){0}.at);
}
