#include "runtimes/v8/layout.h"

#include "base/key_map.h"

#include <stdio.h>

#define PREFIX "v8dbg_"
#define WORD 8
/* A small integer is the upper half of its word. */
#define SMI(offset)                                                                                \
    {                                                                                              \
        (offset) + 4, 4                                                                            \
    }
#define ITEM(index) (2 * WORD + WORD * (index))
#define CONSTANT(value)                                                                            \
    {                                                                                              \
        value, 1                                                                                   \
    }

/* From src/objects/js-generator.tq and js-promise.tq, which all known series have alike. */
#define AWAIT_MEMBERS                                                                              \
    [GENERATOR_FUNCTION] = {24, 8}, [GENERATOR_OFFSET] = SMI(48), [GENERATOR_STEP] = SMI(64),      \
    [GENERATOR_RESULT] = {80, 8}, [GENERATOR_AWAITS] = SMI(88), [REQUEST_PROMISE] = {32, 8},       \
    [PROMISE_REACTIONS] = {24, 8}, [PROMISE_FLAGS] = SMI(32), [CAPABILITY_PROMISE] = {8, 8},

static const struct field fields[V8_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/v8/fields.def"
};

static const struct field types[V8_TYPE_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/v8/types.def"
};

#define TABLED_FIELDS V8_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/v8/layouts/all.def"
};

/* A digit for each operation of a translation, from src/deoptimizer/translation-opcode.h. */
static const struct {
    const char *series, *digits;
} operand_counts[] = {
    {"12.4", "5333213432103311111111111111111101111121"},
    {"12.9", "53332134332100331111111111111111111101111121"},
    {"13.6", "643321343331003311101111111111111111101111121"},
    {"14.1", "643321343331003311101111111111111111101111121"},
    {"14.6", "643321343331003311101111111111111111101111121"},
};

struct exports {
    struct module *module;
    struct key_map numbers; /* by name, without the prefix and a member's type */
};

static int32_t number_at(struct module *module, uint64_t address)
{
    int32_t value = 0;
    module_read(module, address, &value, sizeof(value));
    return value;
}

/* 0 if there is none. */
static int32_t exported_number(struct module *module, const char *name)
{
    struct symbol_match match;
    return module_find_export(module, name, &match) ? number_at(module, match.address) : 0;
}

/* Members' types change between releases. */
static void note_member(void *context, const char *symbol, uint64_t address)
{
    struct exports *exports = context;
    const char *member = strstr(symbol, "__"), *type = member ? strstr(member + 2, "__") : NULL;
    if (!type)
        return;
    AUTO_FREE(char) name = xasprintf("%.*s", (int)(type - symbol), symbol);
    key_map_put(&exports->numbers, STRING_KEY(name), address);
}

static bool find_field(void *context, const char *type, const char *name, struct field_place *place)
{
    struct exports *exports = context;
    AUTO_FREE(char)
    symbol = *type ? xasprintf(PREFIX "class_%s__%s", type, name) : xasprintf(PREFIX "%s", name);
    const uint64_t *member = key_map_find(&exports->numbers, STRING_KEY(symbol));
    struct symbol_match match = {member ? *member : 0};
    if (!member && !module_find_export(exports->module, symbol, &match))
        return false;
    uint32_t number = (uint32_t)number_at(exports->module, match.address);
    // Some are given as the index of a word. A scope's words follow its map.
    place->offset = ends_with(name, "Index")             ? ITEM(number)
                    : starts_with(name, "scopeinfo_idx") ? WORD + WORD * number
                                                         : number;
    return true;
}

static bool find_type(void *module, const char *type, const char *name, struct field_place *place)
{
    AUTO_FREE(char) symbol = xasprintf(PREFIX "type_%s__%s_TYPE", type, name);
    place->offset = (uint32_t)exported_number(module, symbol);
    return place->offset;
}

/* Its objects have no root that is exported. Each is checked against its map as it is read. */
static bool complete(struct layout *layout, void *context)
{
    struct v8_build *build = context;
    struct exports exports = {build->module};
    module_each_export(build->module, PREFIX "class_", sizeof(int32_t), note_member, &exports);
    layout_amend(layout, fields, V8_FIELD_COUNT, find_field, &exports);
    key_map_free(&exports.numbers);
    static const enum v8_field small_integers[] = {ARRAY_LENGTH, STRING_OFFSET, SCOPE_LOCAL_COUNT};
    for (size_t i = 0; i < ARRAY_SIZE(small_integers); i++)
        layout->at[small_integers[i]] =
            (struct field_place)SMI(layout->at[small_integers[i]].offset);
    return layout_resolve(&build->types, types, V8_TYPE_COUNT, find_type, build->module);
}

bool v8_load(struct binary *binary, struct process *process UNUSED)
{
    struct module *module = binary->module;
    struct v8_build *build = binary->facts;
    if (!module_find_export(module, PREFIX "HeapObjectTag", NULL))
        return false;
    if (exported_number(module, PREFIX "TaggedSize") != WORD)
        return binary_refuse(binary, "it is built with compressed pointers");
    struct layout_search search = {fields, V8_FIELD_COUNT,       tables,
                                   module, .complete = complete, build};
    snprintf(search.series, sizeof(search.series), "%u.%u",
             (uint16_t)exported_number(module, "_ZN2v88internal7Version6major_E"),
             (uint16_t)exported_number(module, "_ZN2v88internal7Version6minor_E"));
    *build = (struct v8_build){module, .operand_counts = ""};
    for (size_t i = 0; i < ARRAY_SIZE(operand_counts); i++)
        if (same_string(operand_counts[i].series, search.series))
            build->operand_counts = operand_counts[i].digits;
    return binary_find_layout(binary, &build->layout, &search);
}
