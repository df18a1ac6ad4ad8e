#include "runtimes/jvm/hotspot_names.h"

#include "base/text.h"

#define MAX_SYMBOL_LENGTH 1024

static bool holds_method(const struct hotspot_layout *layout, struct memory *memory, uint64_t blob)
{
    static const char *const kinds[] = {"nmethod", "native nmethod", NULL};
    uint64_t address;
    char kind[32];
    return memory_read_u64(memory, blob + layout->blob_kind, &address) &&
           memory_read_string(memory, address, kind, sizeof(kind)) && string_in(kind, kinds);
}

/* `slot` holds a pointer to the symbol. */
static bool read_symbol(const struct hotspot_layout *layout, struct memory *memory, uint64_t slot,
                        char text[MAX_SYMBOL_LENGTH])
{
    uint64_t symbol;
    uint16_t length;
    if (!memory_read_u64(memory, slot, &symbol) ||
        !memory_read(memory, symbol + layout->symbol_length, &length, sizeof(length)) || !length ||
        length >= MAX_SYMBOL_LENGTH ||
        !memory_read(memory, symbol + layout->symbol_text, text, length))
        return false;
    text[length] = '\0';
    return true;
}

const char *hotspot_method_name(const struct hotspot_layout *layout, struct memory *memory,
                                uint64_t blob, struct arena *arena)
{
    uint64_t method, constant, pool, class;
    uint16_t index;
    if (!holds_method(layout, memory, blob) ||
        !memory_read_u64(memory, blob + layout->blob_method, &method) ||
        !memory_read_u64(memory, method + layout->method_constant, &constant) ||
        !memory_read(memory, constant + layout->constant_name_index, &index, sizeof(index)) ||
        !memory_read_u64(memory, constant + layout->constant_pool, &pool) ||
        !memory_read_u64(memory, pool + layout->pool_class, &class))
        return NULL;

    char class_name[MAX_SYMBOL_LENGTH], name[MAX_SYMBOL_LENGTH];
    uint64_t entries = pool + layout->pool_header_size;
    if (!read_symbol(layout, memory, class + layout->class_name, class_name) ||
        !read_symbol(layout, memory, entries + index * sizeof(uint64_t), name))
        return NULL;
    for (char *slash = class_name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return arena_printf(arena, "%s.%s", class_name, name);
}
