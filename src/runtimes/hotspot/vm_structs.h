/* Resolves fields from the tables that libjvm.so exports about itself. */
#pragma once

#include "modules/module.h"
#include "remote/layout.h"

/* A field whose type is "" is a constant, and a static field has its address for an offset. */
bool layout_from_vm_structs(struct layout *layout, const struct field *fields, size_t count,
                            struct module *jvm, struct memory *memory);
