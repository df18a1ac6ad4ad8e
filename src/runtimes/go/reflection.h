/* Resolves fields from the reflection records that Go keeps for its own structs. */
#pragma once

#include "remote/layout.h"
#include "snapshot/memory.h"

/*
 * `root` is the address of a struct's type. A field's type is the path of pointer members that
 * leads from that struct to its own, or "". In it "*" goes on from an element of an array or a
 * slice. Its name is member names joined by dots.
 */
bool layout_from_reflection(struct layout *layout, const struct field *fields, size_t count,
                            struct memory *memory, uint64_t root);
