#include "modules/layout.h"

#include "base/text.h"

#include <dwarf.h>

#define MAX_ANONYMOUS_DEPTH 8
#define MAX_TYPE_SIZE (64 * MIB)

struct lookup {
    Dwarf *dwarf;
    const struct layout_query *queries;
    struct layout_member *members;
    bool *answered;
    size_t count;
    size_t unanswered;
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
    return (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type) &&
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

/* The path ends at a '|' or the string's end. */
static struct layout_member follow_path(const Dwarf_Die *record, const char *path)
{
    struct place place = {.type = *record};
    while (*path && *path != '|') {
        size_t length = strcspn(path, ".|");
        if (!enter_member(&place, path, length, 0))
            return (struct layout_member){0};
        path += length + (path[length] == '.');
    }
    Dwarf_Word size = (place.start % 8 + place.width + 7) / 8;
    if ((!place.width && dwarf_aggregate_size(&place.type, &size) != 0) || place.width > 64 ||
        size > MAX_TYPE_SIZE || place.start / 8 > MAX_TYPE_SIZE)
        return (struct layout_member){0};
    return (struct layout_member){place.start / 8, size, place.start % 8, place.width};
}

static struct layout_member follow_alternatives(const Dwarf_Die *record, const char *paths)
{
    for (;;) {
        struct layout_member member = follow_path(record, paths);
        const char *bar = strchr(paths, '|');
        if (member.size || !bar)
            return member;
        paths = bar + 1;
    }
}

static void answer_from(struct lookup *lookup, Dwarf_Die *die)
{
    if (dwarf_tag(die) != DW_TAG_typedef && !is_complete_record(die))
        return;
    const char *name = dwarf_diename(die);
    for (size_t i = 0; name && i < lookup->count; i++) {
        Dwarf_Die record;
        if (lookup->answered[i] || !same_string(name, lookup->queries[i].type))
            continue;
        if (dwarf_peel_type(die, &record) != 0 || !is_complete_record(&record))
            return;
        lookup->members[i] = follow_alternatives(&record, lookup->queries[i].path);
        lookup->answered[i] = true;
        lookup->unanswered--;
    }
}

static void search_units(void *argument)
{
    struct lookup *lookup = argument;
    Dwarf_CU *unit = NULL;
    Dwarf_Die root, die;
    while (lookup->unanswered &&
           dwarf_get_units(lookup->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0) {
        if (dwarf_child(&root, &die) != 0)
            continue;
        do
            answer_from(lookup, &die);
        while (lookup->unanswered && dwarf_siblingof(&die, &die) == 0);
    }
}

bool layout_find(struct module *module, const struct layout_query *queries, size_t count,
                 struct layout_member *members)
{
    AUTO_FREE bool *answered = xcalloc(count, sizeof(*answered));
    struct lookup lookup = {module_dwarf(module), queries, members, answered, count, count};
    memset(members, 0, count * sizeof(*members));
    if (lookup.dwarf && module_guarded(module, search_units, &lookup))
        return true;
    memset(members, 0, count * sizeof(*members));
    return false;
}
