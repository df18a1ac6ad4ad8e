#include "values/types.h"

#include <dwarf.h>
#include <string.h>

#define MAX_WRAPPERS 16

bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    if (!die_follow(die, DW_AT_type, type) || dwarf_peel_type(type, type) != 0)
        return false;
    die_follow(type, DW_AT_signature, type);
    return true;
}

uint64_t type_size(Dwarf_Die *type)
{
    Dwarf_Word size;
    return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

static bool is_among(const char *name, const char *choices, size_t length)
{
    for (const char *end = choices + length; choices < end; choices += strcspn(choices, "|.") + 1)
        if (strcspn(choices, "|.") == strlen(name) && !strncmp(choices, name, strlen(name)))
            return true;
    return false;
}

static bool move_to(struct member *at, Dwarf_Die *member)
{
    at->offset += die_number(member, DW_AT_data_member_location, 0);
    return type_of(member, &at->type);
}

static bool enter_one(struct member *at, const char *choices, size_t length)
{
    EACH_CHILD (member, &at->type)
        if (dwarf_tag(&member) == DW_TAG_member && is_among(die_name(&member), choices, length))
            return move_to(at, &member);
    return false;
}

bool member_enter(struct member *at, const char *path)
{
    for (size_t length; *path; path += length + (path[length] == '.'))
        if (!enter_one(at, path, length = strcspn(path, ".")))
            return false;
    return true;
}

static bool enter_first(struct member *at)
{
    EACH_CHILD (member, &at->type) {
        Dwarf_Die type;
        if (dwarf_tag(&member) == DW_TAG_member && type_of(&member, &type) && type_size(&type))
            return move_to(at, &member);
    }
    return false;
}

bool member_unwrap(struct member *at)
{
    for (int depth = 0; depth < MAX_WRAPPERS; depth++) {
        int tag = dwarf_tag(&at->type);
        if (tag == DW_TAG_pointer_type || tag == DW_TAG_base_type)
            return true;
        if (!enter_first(at))
            break;
    }
    return false;
}
