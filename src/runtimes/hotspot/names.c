#include "runtimes/hotspot/names.h"

#include "base/text.h"

#define MAX_SYMBOL_LENGTH 1024
#define KNOWN_CLASSES_SEARCHED 64

bool hotspot_blob_is(const struct remote *vm, uint64_t blob, const char *const *kinds)
{
    char kind[64];
    return memory_read_string(vm->memory, remote_get(vm, blob, BLOB_KIND), kind, sizeof(kind)) &&
           string_matches(kind, kinds);
}

static bool read_symbol(const struct remote *vm, uint64_t symbol, char text[MAX_SYMBOL_LENGTH])
{
    uint64_t length = remote_get(vm, symbol, SYMBOL_LENGTH);
    if (!length || length >= MAX_SYMBOL_LENGTH ||
        !memory_read(vm->memory, remote_address(vm, symbol, SYMBOL_TEXT), text, length))
        return false;
    text[length] = '\0';
    return true;
}

const char *hotspot_method_name(const struct remote *vm, uint64_t blob, struct arena *arena)
{
    uint64_t constant = REMOTE_CHAIN(vm, blob, BLOB_METHOD, METHOD_CONSTANT);
    uint64_t pool = remote_get(vm, constant, CONSTANT_POOL);
    uint64_t entry = pool + remote_size(vm, POOL_HEADER) +
                     remote_get(vm, constant, CONSTANT_NAME_INDEX) * sizeof(uint64_t);
    char class_name[MAX_SYMBOL_LENGTH], name[MAX_SYMBOL_LENGTH];
    if (!hotspot_blob_is(vm, blob, LIST("nmethod", "native nmethod")) ||
        !read_symbol(vm, REMOTE_CHAIN(vm, pool, POOL_CLASS, CLASS_NAME), class_name) ||
        !read_symbol(vm, remote_word(vm, entry), name))
        return NULL;
    for (char *slash = class_name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return arena_printf(arena, "%s.%s", class_name, name);
}

bool hotspot_has_used_class(const struct remote *vm, const char *wanted)
{
    char name[MAX_SYMBOL_LENGTH];
    if (!layout_has(vm->layout, KNOWN_CLASSES) || !layout_has(vm->layout, CLASS_INITIALIZED))
        return false;
    for (size_t i = 0; i < KNOWN_CLASSES_SEARCHED; i++) {
        uint64_t class = remote_word(vm, remote_constant(vm, KNOWN_CLASSES) + i * sizeof(class));
        if (read_symbol(vm, remote_get(vm, class, CLASS_NAME), name) && same_string(name, wanted))
            return remote_get(vm, class, CLASS_STATE) == remote_constant(vm, CLASS_INITIALIZED);
    }
    return false;
}
