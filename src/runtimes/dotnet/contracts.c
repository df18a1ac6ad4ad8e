#include "runtimes/dotnet/contracts.h"

#include "base/alloc.h"

#include <json.h>
#include <string.h>

#define MAX_DESCRIPTOR_SIZE MIB

struct descriptor {
    char magic[8];
    uint32_t flags;
    uint32_t json_size;
    uint64_t json;
    uint32_t pointer_count;
    uint32_t padding;
    uint64_t pointers;
};

static const struct {
    const char *name;
    int version;
} contracts[] = {
    {"ExecutionManager", 2},
    {"RuntimeTypeSystem", 1},
    {"Loader", 1},
    {"EcmaMetadata", 1},
};

/* A field whose type is "" is a global. */
static const struct field fields[CLR_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/dotnet/fields.def"
};

struct contract_source {
    struct memory *memory;
    const struct descriptor *descriptor;
    json_object *root;
};

static json_object *member(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static json_object *first_item(json_object *value)
{
    return json_object_is_type(value, json_type_array) ? json_object_array_get_idx(value, 0) : NULL;
}

static bool to_number(json_object *value, uint64_t *number)
{
    if (json_object_is_type(value, json_type_int)) {
        *number = json_object_get_uint64(value);
        return true;
    }
    if (!json_object_is_type(value, json_type_string))
        return false;
    const char *digits = json_object_get_string(value);
    char *end;
    *number = strtoull(digits, &end, 0);
    return end != digits && !*end;
}

/* A value is N or [N, type]. In a global, N may be [index] into the descriptor's pointers. */
static bool find_field(void *argument, const char *type, const char *name,
                       struct field_place *place)
{
    const struct contract_source *source = argument;
    uint64_t number;
    if (*type) {
        json_object *field =
            member(member(member(source->root, "types"), type), *name ? name : "!");
        if (!to_number(first_item(field) ?: field, &number))
            return false;
        *place =
            *name ? (struct field_place){number, place->size} : (struct field_place){0, number};
        return true;
    }
    json_object *value = member(member(source->root, "globals"), name);
    if (first_item(value) && json_object_array_length(value) == 2)
        value = first_item(value);
    if (!first_item(value))
        return to_number(value, &place->offset);
    return to_number(first_item(value), &number) && number < source->descriptor->pointer_count &&
           memory_read_u64(source->memory, source->descriptor->pointers + number * sizeof(uint64_t),
                           &place->offset);
}

static struct error *check_contracts(json_object *root)
{
    for (size_t i = 0; i < ARRAY_SIZE(contracts); i++) {
        json_object *version = member(member(root, "contracts"), contracts[i].name);
        uint64_t number;
        if (!version)
            return error_new(ERROR_FAILED, "it has no %s contract", contracts[i].name);
        if (!to_number(version, &number) || number != (uint64_t)contracts[i].version)
            return error_new(ERROR_FAILED, "its %s contract has version %.20s, and not %d",
                             contracts[i].name, json_object_get_string(version),
                             contracts[i].version);
    }
    return NULL;
}

static struct error *read_values(struct contract_source *source, struct layout *layout)
{
    if (!layout_resolve(layout, fields, ARRAY_SIZE(fields), find_field, source)) {
        const struct field *missing = layout->missing_basic;
        return error_new(ERROR_FAILED, "its contract descriptor lacks %s.%s",
                         *missing->type ? missing->type : "globals",
                         *missing->name ? missing->name : "!");
    }
    if (layout->at[TOKEN_REMAINDER_BITS].offset > 16 || layout->at[BUCKET_SLOTS].offset > 16)
        return error_new(ERROR_FAILED, "its contract descriptor has impossible values");
    return NULL;
}

struct error *clr_layout_read(struct memory *memory, uint64_t address, struct layout *layout)
{
    struct descriptor descriptor;
    if (!memory_read(memory, address, &descriptor, sizeof(descriptor)) ||
        memcmp(descriptor.magic, "DNCCDAC", sizeof(descriptor.magic)) != 0 ||
        descriptor.json_size > MAX_DESCRIPTOR_SIZE)
        return error_new(ERROR_FAILED, "its contract descriptor cannot be read");

    AUTO_FREE(char) json = xcalloc(descriptor.json_size + 1, 1);
    bool readable = memory_read(memory, descriptor.json, json, descriptor.json_size);
    json_object *root = readable ? json_tokener_parse(json) : NULL;
    if (!root)
        return error_new(ERROR_FAILED, "its contract descriptor is not JSON");
    struct error *error =
        check_contracts(root)
            ?: read_values(&(struct contract_source){memory, &descriptor, root}, layout);
    json_object_put(root);
    return error;
}
