/*
 * Where the members of a runtime's structs are. A runtime lists the fields that it needs in one
 * table, and a resolver finds them: in DWARF, in what the runtime publishes, or in the table
 * itself.
 */
#pragma once

#include "base/macros.h"

#define MAX_FIELDS 256
#define MAX_TABLED_VERSIONS 8

/* A runtime numbers its own features from 1. A missing field costs only its feature. */
#define FEATURE_BASIC 0
#define FEATURE_NONE 31 /* for a field that only some versions have */

/* In `tabled`, a plain number is an offset. */
#define NOWHERE UINT64_MAX
#define SIZED(offset, size) ((uint64_t)(offset) | (uint64_t)(size) << 24)
#define BITS(offset, size, shift, bits)                                                            \
    (SIZED(offset, size) | (uint64_t)(shift) << 48 | (uint64_t)(bits) << 56)

struct field {
    /* Each may list alternatives, as in "a.b|c", of which the first that exists is taken. */
    const char *type;
    const char *name; /* "" stands for the whole struct */
    uint8_t feature;
    uint8_t size; /* in bytes, where the resolver cannot tell; 0 means a pointer */
    uint64_t tabled[MAX_TABLED_VERSIONS]; /* for layout_from_table */
};

/* A .def file has a row FIELD(NAME, ...) for each field. The enum and the table are made of it. */
#define FIELD_NAME(name, ...) name,
#define FIELD_ROW(name, ...) [name] = {__VA_ARGS__},

/* Rows of a table whose versions may each lack the field. */
#define AT(...) .feature = FEATURE_NONE, .tabled = {__VA_ARGS__}
#define SMALL(bytes, ...) .size = (bytes), AT(__VA_ARGS__)
#define EVERYWHERE(at) at, at, at, at, at, at, at, at
#define SAME(at) AT(EVERYWHERE(at))

struct field_place {
    uint64_t offset; /* or a static member's address, or a constant's value */
    uint32_t size;   /* the bytes that it touches; 0 if it was not found */
    uint8_t shift;   /* a bit field's lowest bit within the first of them */
    uint8_t bits;    /* a bit field's width, or 0 */
};

struct layout {
    struct field_place at[MAX_FIELDS]; /* in step with the table */
    uint32_t missing_features;
    const struct field *missing_basic; /* the first field of FEATURE_BASIC not found, or NULL */
};

/* Finds one alternative. `place` starts with the field's own size, which it may correct. */
typedef bool field_finder(void *source, const char *type, const char *name,
                          struct field_place *place);

/* Both return whether FEATURE_BASIC is whole. */
bool layout_resolve(struct layout *layout, const struct field *fields, size_t count,
                    field_finder *find, void *source);
bool layout_from_table(struct layout *layout, const struct field *fields, size_t count,
                       size_t version);

static inline bool layout_has_feature(const struct layout *layout, unsigned feature)
{
    return !(layout->missing_features >> feature & 1);
}

static inline bool layout_has(const struct layout *layout, unsigned field)
{
    return layout->at[field].size != 0;
}

/* How much of a struct must be read to have the fields from `first` to `last`. */
size_t layout_extent(const struct layout *layout, unsigned first, unsigned last);
