#include "symbolize/scopes.h"

#include <dwarf.h>

static bool has_code(Dwarf_Die *die)
{
    return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

/* Whether a child of parent covers the address. */
static bool descend(Dwarf_Die *parent, uint64_t address, unsigned depth, struct open_scopes *scopes)
{
    if (depth == MAX_SCOPE_DEPTH)
        return false;
    EACH_CHILD (die, parent) {
        int tag = dwarf_tag(&die);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block &&
            tag != DW_TAG_try_block && tag != DW_TAG_catch_block)
            continue;
        if (!has_code(&die)) {
            if (tag == DW_TAG_lexical_block && descend(&die, address, depth + 1, scopes))
                return true;
        } else if (dwarf_haspc(&die, address) > 0) {
            scopes->dies[scopes->count++] = die;
            descend(&die, address, depth + 1, scopes);
            return true;
        }
    }
    return false;
}

void find_open_scopes(Dwarf_Die *function, uint64_t address, struct open_scopes *scopes)
{
    scopes->dies[0] = *function;
    scopes->count = 1;
    descend(function, address, 1, scopes);
}

bool scope_is_call(Dwarf_Die *scope)
{
    return dwarf_tag(scope) == DW_TAG_subprogram || dwarf_tag(scope) == DW_TAG_inlined_subroutine;
}

bool die_follow(Dwarf_Die *from, unsigned attribute, Dwarf_Die *to)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(from, attribute, &found), to);
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t absent)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) == 0 ? number
                                                                                       : absent;
}

const char *die_name(Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    return name ? name : "";
}
