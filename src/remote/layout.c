#include "remote/layout.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_NAME 128

/* Copies the next of "a|b|c". False after the last. */
static bool take_alternative(const char **rest, char name[LONGEST_NAME])
{
    if (!*rest)
        return false;
    size_t length = strcspn(*rest, "|");
    snprintf(name, LONGEST_NAME, "%.*s", (int)length, *rest);
    *rest = (*rest)[length] ? *rest + length + 1 : NULL;
    return true;
}

static uint32_t declared_size(const struct field *field)
{
    return field->size ? field->size : sizeof(uint64_t);
}

static struct field_place find_field(const struct field *field, field_finder *find, void *source)
{
    char type[LONGEST_NAME], name[LONGEST_NAME];
    for (const char *types = field->type; take_alternative(&types, type);) {
        for (const char *names = field->name; take_alternative(&names, name);) {
            struct field_place place = {.size = declared_size(field)};
            if (find(source, type, name, &place) && place.size)
                return place;
        }
    }
    return (struct field_place){0};
}

static bool note_missing(struct layout *layout, const struct field *fields, size_t count)
{
    layout->missing_features = 0;
    layout->missing_basic = NULL;
    for (size_t i = 0; i < count; i++) {
        if (layout_has(layout, i))
            continue;
        layout->missing_features |= 1U << fields[i].feature;
        if (fields[i].feature == FEATURE_BASIC && !layout->missing_basic)
            layout->missing_basic = &fields[i];
    }
    return !layout->missing_basic;
}

bool layout_amend(struct layout *layout, const struct field *fields, size_t count,
                  field_finder *find, void *source)
{
    assert(count <= MAX_FIELDS);
    for (size_t i = 0; i < count; i++) {
        struct field_place found = find_field(&fields[i], find, source);
        found.published_at = layout->at[i].published_at;
        if (found.size)
            layout->at[i] = found;
    }
    return note_missing(layout, fields, count);
}

bool layout_resolve(struct layout *layout, const struct field *fields, size_t count,
                    field_finder *find, void *source)
{
    *layout = (struct layout){0};
    return layout_amend(layout, fields, count, find, source);
}

bool layout_from_places(struct layout *layout, const struct field *fields, size_t count,
                        const struct field_place *places)
{
    assert(count <= MAX_FIELDS);
    *layout = (struct layout){0};
    memcpy(layout->at, places, count * sizeof(*places));
    return note_missing(layout, fields, count);
}

size_t layout_extent(const struct layout *layout, unsigned first, unsigned last)
{
    size_t extent = 0;
    for (unsigned i = first; i <= last; i++)
        extent = MAX(extent, layout->at[i].offset + layout->at[i].size);
    return extent;
}
