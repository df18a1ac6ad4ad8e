/* Resolves fields from a module's DWARF. */
#pragma once

#include "modules/module.h"
#include "remote/layout.h"

/*
 * A field's type is the tag or typedef of a struct at file scope, and its name is member names
 * joined by dots. Members of anonymous unions and structs count as their parent's. For an enum, the
 * name is a constant's. The module keeps the result, so later dumps do not pay again. Returns
 * whether FEATURE_BASIC is whole.
 */
bool layout_from_dwarf(struct layout *layout, const struct field *fields, size_t count,
                       struct module *module);
/* As layout_amend does. It looks at all units, unless one is given. */
void layout_amend_by_dwarf(struct layout *layout, const struct field *fields, size_t count,
                           Dwarf *dwarf, Dwarf_Die *only_unit);
