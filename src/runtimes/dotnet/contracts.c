#include "runtimes/dotnet/contracts.h"

#include "base/text.h"
#include "remote/layout_tables.h"

#include <json.h>
#include <string.h>

#define MAX_DESCRIPTOR_SIZE MIB
#define VERSION_PREFIX "@(#)Version "
/* The flags of the type String have the size of a character. */
#define STRING_FLAGS 0x80000002
#define STRING_FLAGS_MASK 0x8000ffff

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
    const char *version;
} contracts[] = {
    {"ExecutionManager", "2"},
    {"RuntimeTypeSystem", "1"},
    {"Loader", "1"},
    {"EcmaMetadata", "1"},
};

/* A field whose type is "" is a global. */
static const struct field fields[CLR_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/dotnet/fields.def"
};

#define TABLED_FIELDS CLR_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/dotnet/layouts/all.def"
};

struct contract_source {
    struct memory *memory;
    const struct descriptor *descriptor;
    json_object *root; /* or NULL */
    uint64_t globals;  /* g_dacTable, or 0 */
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
        if (!version)
            return error_new(ERROR_FAILED, "it has no %s contract", contracts[i].name);
        // From 11 on, version 2 is written "c2".
        const char *text = json_object_get_string(version);
        if (!same_string(text + (*text == 'c'), contracts[i].version))
            return error_new(ERROR_FAILED, "its %s contract has version %.20s, and not %s",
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
    // What a thread blocks on is in no contract, and is known only up to the descriptor of 10.
    if (json_object_get_int(member(source->root, "version")))
        layout->missing_features |= 1U << FEATURE_THREADS;
    return NULL;
}

/* The type String leads through most of the structs, to the image of the core library. */
static bool complete(struct layout *layout, void *context)
{
    struct contract_source *source = context;
    const struct remote *clr = &(struct remote){layout, source->memory};
    for (struct field_place *place = layout->at; place < layout->at + CLR_FIELD_COUNT; place++)
        if (place->published_at)
            place->offset = remote_word(clr, source->globals + place->published_at);
    layout->at[CODE_MAP] =
        (struct field_place){remote_word(clr, source->globals), sizeof(uint64_t)};
    layout_amend(layout, fields, ARRAY_SIZE(fields), find_field, source);
    uint64_t string = remote_word(clr, remote_constant(clr, STRING_TYPE));
    uint64_t module = remote_get(clr, string, TYPE_MODULE);
    uint64_t image = REMOTE_CHAIN(clr, module, MODULE_ASSEMBLY_FILE, ASSEMBLY_FILE_IMAGE,
                                  IMAGE_LAYOUT, LAYOUT_BASE);
    uint64_t code = REMOTE_CHAIN(clr, module, MODULE_R2R, R2R_COMPOSITE);
    return (remote_word(clr, string) & STRING_FLAGS_MASK) == STRING_FLAGS &&
           (uint16_t)remote_word(clr, image) == ('M' | 'Z' << 8) &&
           remote_get(clr, code, R2R_COMPOSITE) == code &&
           remote_constant(clr, TOKEN_REMAINDER_BITS) <= 16 &&
           remote_constant(clr, BUCKET_SLOTS) <= 16;
}

static struct error *read_from_table(struct contract_source *source, struct module *runtime,
                                     struct layout *layout)
{
    struct symbol_match globals = {0};
    module_find_export(runtime, "g_dacTable", &globals);
    source->globals = globals.address;
    char version[sizeof("10.0.")] = "";
    module_text_after(runtime, ".data", VERSION_PREFIX, version, sizeof(version));
    struct layout_search search = {fields,  CLR_FIELD_COUNT,      tables,
                                   runtime, .complete = complete, source};
    layout_search_set_release(&search, version);
    return layout_find(layout, &search);
}

static struct error *read_descriptor(struct contract_source *source, uint64_t address,
                                     struct descriptor *descriptor)
{
    if (!memory_read(source->memory, address, descriptor, sizeof(*descriptor)) ||
        memcmp(descriptor->magic, "DNCCDAC", sizeof(descriptor->magic)) != 0 ||
        descriptor->json_size > MAX_DESCRIPTOR_SIZE)
        return error_new(ERROR_FAILED, "its contract descriptor cannot be read");
    AUTO_FREE(char) json = xcalloc(descriptor->json_size + 1, 1);
    if (memory_read(source->memory, descriptor->json, json, descriptor->json_size))
        source->root = json_tokener_parse(json);
    return source->root ? NULL : error_new(ERROR_FAILED, "its contract descriptor is not JSON");
}

struct error *clr_layout_read(struct memory *memory, struct module *runtime, struct layout *layout)
{
    struct descriptor descriptor;
    struct contract_source source = {memory, &descriptor};
    struct symbol_match match;
    struct error *error = module_find_export(runtime, "DotNetRuntimeContractDescriptor", &match)
                              ? read_descriptor(&source, match.address, &descriptor)
                              : NULL;
    if (!error && member(member(source.root, "contracts"), contracts[0].name))
        error = check_contracts(source.root) ?: read_values(&source, layout);
    else if (!error)
        error = read_from_table(&source, runtime, layout);
    json_object_put(source.root);
    return error;
}
