#include "runtimes/go/reflection.h"

#include <string.h>

#define MOST_MEMBERS 256
#define LONGEST_NAME 64
#define LARGEST_STRUCT (64 * KIB)

/* In a type's record, which starts with its size. */
#define KIND_AT 23
#define KIND_MASK 31
#define KIND_STRUCT 25
#define ELEMENT_AT 48
#define MEMBERS_AT 56

struct member {
    uint64_t name, type, offset;
};

struct reflection {
    struct memory *memory;
    uint64_t root;
};

static bool has_name(struct memory *memory, const struct member *member, const char *name,
                     size_t length)
{
    uint8_t stored[2 + LONGEST_NAME]; /* flags, the length, and the characters */
    return length <= LONGEST_NAME && memory_read(memory, member->name, stored, 2 + length) &&
           stored[1] == length && memcmp(stored + 2, name, length) == 0;
}

/* Moves `at` from a struct to its member of that name. */
static bool enter_member(struct memory *memory, struct member *at, const char *name, size_t length)
{
    uint8_t kind;
    uint64_t list[2], first_size;
    struct member members[MOST_MEMBERS];
    if (!memory_read(memory, at->type + KIND_AT, &kind, 1) || (kind & KIND_MASK) != KIND_STRUCT ||
        !memory_read(memory, at->type + MEMBERS_AT, list, sizeof(list)) || list[1] > MOST_MEMBERS ||
        !memory_read(memory, list[0], members, list[1] * sizeof(*members)))
        return false;
    // Go 1.18 keeps a flag in an offset's low bit, so the second member seems twice as far out.
    bool is_doubled = list[1] > 1 && memory_read_u64(memory, members[0].type, &first_size) &&
                      first_size && members[1].offset == 2 * first_size;
    for (const struct member *member = members; member < members + list[1]; member++) {
        if (has_name(memory, member, name, length)) {
            *at = (struct member){0, member->type, at->offset + (member->offset >> is_doubled)};
            return true;
        }
    }
    return false;
}

static bool follow_path(struct memory *memory, struct member *at, const char *path,
                        bool through_pointers)
{
    while (*path) {
        size_t length = strcspn(path, ".");
        if ((*path != '*' && !enter_member(memory, at, path, length)) ||
            (through_pointers && !memory_read_u64(memory, at->type + ELEMENT_AT, &at->type)))
            return false;
        at->offset = through_pointers ? 0 : at->offset;
        path += length + (path[length] == '.');
    }
    return true;
}

static bool find_field(void *source, const char *type, const char *name, struct field_place *place)
{
    const struct reflection *reflection = source;
    struct member at = {.type = reflection->root};
    uint64_t size;
    if (!follow_path(reflection->memory, &at, type, true) ||
        !follow_path(reflection->memory, &at, name, false) ||
        !memory_read_u64(reflection->memory, at.type, &size) || size > LARGEST_STRUCT ||
        at.offset > LARGEST_STRUCT)
        return false;
    *place = (struct field_place){at.offset, size};
    return true;
}

bool layout_from_reflection(struct layout *layout, const struct field *fields, size_t count,
                            struct memory *memory, uint64_t root)
{
    return layout_resolve(layout, fields, count, find_field, &(struct reflection){memory, root});
}
