/* Resolves fields from a module's DWARF. */
#pragma once

#include "modules/module.h"
#include "remote/layout.h"

/*
 * A field's type is the tag or typedef of a struct at file scope, and its name is member names
 * joined by dots. Members of anonymous unions and structs count as their parent's. The module keeps
 * the result, so later dumps do not pay again. Returns whether FEATURE_BASIC is whole.
 */
bool layout_from_dwarf(struct layout *layout, const struct field *fields, size_t count,
                       struct module *module);
