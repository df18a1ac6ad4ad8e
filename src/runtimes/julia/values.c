#include "runtimes/julia/values.h"

#include "base/text.h"

#define MAX_TYPE_FIELDS 256
#define MAX_BINDINGS 1000000
#define MAX_SYMBOL_LENGTH 4096

void julia_values_init(struct julia_values *values, const struct julia_build *build,
                       struct memory *live)
{
    *values = (struct julia_values){.build = build, .live = live};
    page_cache_init(&values->cache, live);
}

void julia_values_free(struct julia_values *values)
{
    page_cache_free(&values->cache);
    key_map_free(&values->fields);
    hash_map_free(&values->symbols);
    arena_free(&values->arena);
}

static uint64_t integer_at(struct julia_values *values, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return memory_read(&values->cache.memory, address, &value, MIN(size, sizeof(value))) ? value
                                                                                         : 0;
}

uint64_t julia_word(struct julia_values *values, uint64_t address)
{
    return integer_at(values, address, sizeof(uint64_t));
}

static uint64_t member_of(struct julia_values *values, uint64_t record, enum julia_member member)
{
    return julia_read(values->build, member, &values->cache.memory, record);
}

static uint64_t type_of(struct julia_values *values, uint64_t value)
{
    uint64_t tag = value ? julia_word(values, value - JULIA_HEADER_SIZE) & JULIA_TAG_MASK : 0;
    uint64_t index = tag / JULIA_TAG_STEP;
    return index < JULIA_SMALL_TAGS ? values->build->small_types[index] : tag;
}

static const char *text_of(struct julia_values *values, uint64_t symbol)
{
    if (symbol && !hash_map_find(&values->symbols, symbol)) {
        char text[MAX_SYMBOL_LENGTH];
        uint64_t start = symbol + values->build->layout.at[SYMBOL_WHOLE].size;
        // Most are short, and a long read would draw in the next page.
        bool readable = memory_read_string(&values->cache.memory, start, text, 64) &&
                        (strlen(text) < 63 ||
                         memory_read_string(&values->cache.memory, start, text, sizeof(text)));
        hash_map_put(&values->symbols, symbol,
                     readable ? (uintptr_t)arena_strdup(&values->arena, text) : 0);
    }
    return hash_map_pointer(&values->symbols, symbol);
}

static const char *name_of_type(struct julia_values *values, uint64_t type)
{
    return text_of(values,
                   member_of(values, member_of(values, type, DATATYPE_NAME), TYPENAME_NAME));
}

const char *julia_type_name(struct julia_values *values, uint64_t value)
{
    return name_of_type(values, type_of(values, value));
}

bool julia_is(struct julia_values *values, uint64_t value, const char *type_name)
{
    return same_string(julia_type_name(values, value), type_name);
}

const char *julia_symbol_text(struct julia_values *values, uint64_t symbol)
{
    return julia_is(values, symbol, "Symbol") ? text_of(values, symbol) : NULL;
}

uint64_t julia_simple_element(struct julia_values *values, uint64_t vector, uint64_t index)
{
    bool within = vector && index < julia_word(values, vector);
    return within ? julia_word(values, vector + (index + 1) * sizeof(uint64_t)) : 0;
}

/* A layout ends in two integers a field: twice its size plus "is a reference", and its offset. */
static struct field_place find_field(struct julia_values *values, uint64_t type, const char *name)
{
    uint64_t names =
        member_of(values, member_of(values, type, DATATYPE_NAME), TYPENAME_FIELD_NAMES);
    uint64_t layout = member_of(values, type, DATATYPE_LAYOUT);
    uint64_t count = member_of(values, layout, LAYOUT_FIELD_COUNT);
    size_t width = (size_t)1 << (member_of(values, layout, LAYOUT_DESCRIPTOR_KIND) & 3);
    for (uint64_t i = 0; i < MIN(count, MAX_TYPE_FIELDS); i++) {
        if (!same_string(text_of(values, julia_simple_element(values, names, i)), name))
            continue;
        uint64_t descriptor = layout + values->build->layout.at[LAYOUT_WHOLE].size + 2 * width * i;
        return (struct field_place){.offset = integer_at(values, descriptor + width, width),
                                    .size = integer_at(values, descriptor, width) / 2};
    }
    return (struct field_place){0};
}

struct field_place julia_field_place(struct julia_values *values, uint64_t value, const char *name)
{
    uint64_t type = type_of(values, value);
    struct key key = KEY(type, (uintptr_t)name);
    if (!key_map_find(&values->fields, key)) {
        struct field_place place = find_field(values, type, name);
        key_map_put(&values->fields, key,
                    (uintptr_t)arena_copy(&values->arena, &place, sizeof(place)));
    }
    return *(struct field_place *)key_map_pointer(&values->fields, key);
}

uint64_t julia_field(struct julia_values *values, uint64_t value, const char *name)
{
    struct field_place place = julia_field_place(values, value, name);
    return place.size ? integer_at(values, value + place.offset, place.size) : 0;
}

/* An Array starts with a pointer to its elements. Up to 1.10 its length follows, as no field. */
uint64_t julia_length(struct julia_values *values, uint64_t vector)
{
    if (!julia_is(values, vector, "Array"))
        return 0;
    struct field_place size = julia_field_place(values, vector, "size");
    return julia_word(values, vector + (size.size ? size.offset : sizeof(uint64_t)));
}

uint64_t julia_element(struct julia_values *values, uint64_t vector, uint64_t index, size_t size)
{
    bool within = index < julia_length(values, vector);
    return within ? integer_at(values, julia_word(values, vector) + index * size, size) : 0;
}

uint64_t julia_global(struct julia_values *values, uint64_t module, const char *name)
{
    uint64_t bindings = member_of(values, module, MODULE_BINDINGS);
    uint64_t count = julia_is(values, bindings, "SimpleVector") ? julia_word(values, bindings) : 0;
    for (uint64_t i = 0; i < MIN(count, MAX_BINDINGS); i++) {
        uint64_t binding = julia_simple_element(values, bindings, i);
        uint64_t symbol = julia_field(values, julia_field(values, binding, "globalref"), "name");
        if (!same_string(text_of(values, symbol), name))
            continue;
        // From 1.12 on, a constant is kept in the binding's newest partition.
        uint64_t value = julia_field(values, binding, "value");
        return value
                   ? value
                   : julia_field(values, julia_field(values, binding, "partitions"), "restriction");
    }
    return 0;
}

const char *julia_function_name(struct julia_values *values, uint64_t function_type)
{
    const char *name = name_of_type(values, function_type);
    if (!name || name[0] != '#')
        return name;
    uint64_t type_name = member_of(values, function_type, DATATYPE_NAME);
    uint64_t symbol = julia_field(values, type_name, "singletonname");
    if (!symbol)
        symbol = julia_field(values, julia_field(values, type_name, "mt"), "name");
    return julia_symbol_text(values, symbol);
}
