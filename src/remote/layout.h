/*
 * Where the members of a runtime's structs are. A runtime lists the fields that it needs by name,
 * and a resolver finds them: in what the runtime publishes, in DWARF, or in a table.
 */
#pragma once

#include "base/macros.h"

#define MAX_FIELDS 256

/* A runtime numbers its own features from 1. A missing field costs only its feature. */
#define FEATURE_BASIC 0
#define FEATURE_NONE 31 /* for a field that only some versions have */

struct field {
    /* Each may list alternatives, as in "a.b|c", of which the first that exists is taken. */
    const char *type;
    const char *name; /* "" stands for the whole struct */
    uint8_t feature;
    uint8_t size; /* in bytes, where the resolver cannot tell; 0 means a pointer */
    /* The member of the runtime's own table of offsets that has this one; or NULL. */
    const char *published;
};

/* A .def file has a row FIELD(NAME, ...) for each field. The enum and the table are made of it. */
#define FIELD_NAME(name, ...) name,
#define FIELD_ROW(name, ...) [name] = {__VA_ARGS__},

struct field_place {
    uint64_t offset;       /* or a static member's address, or a constant's value */
    uint32_t size;         /* the bytes that it touches; 0 if it was not found */
    uint8_t shift;         /* a bit field's lowest bit within the first of them */
    uint8_t bits;          /* a bit field's width, or 0 */
    uint16_t published_at; /* where in that table of offsets, or 0 */
};

struct layout {
    struct field_place at[MAX_FIELDS]; /* in step with the table */
    uint32_t missing_features;
    const struct field *missing_basic; /* the first field of FEATURE_BASIC not found, or NULL */
};

/* Finds one alternative. `place` starts with the field's own size, which it may correct. */
typedef bool field_finder(void *source, const char *type, const char *name,
                          struct field_place *place);

/* All three return whether FEATURE_BASIC is whole. */
bool layout_resolve(struct layout *layout, const struct field *fields, size_t count,
                    field_finder *find, void *source);
/* The same, but a field that is not found stays as it is. */
bool layout_amend(struct layout *layout, const struct field *fields, size_t count,
                  field_finder *find, void *source);
bool layout_from_places(struct layout *layout, const struct field *fields, size_t count,
                        const struct field_place *places);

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
