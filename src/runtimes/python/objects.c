#include "runtimes/python/objects.h"

#include "base/text.h"

#define TYPE_IS_INTEGER (1U << 24)
#define TYPE_IS_TUPLE (1U << 26)
#define TYPE_IS_BYTES (1U << 27)
#define TYPE_IS_STRING (1U << 28)
#define MAX_NAME 256
#define MAX_STRING 4096
#define MAX_BYTES (16 * MIB)
#define MAX_BASES 64
#define DIGIT_BITS 30

struct py_heap py_heap_of(const struct py_build *build, struct memory *memory)
{
    return (struct py_heap){.remote = {&build->layout, memory}, .build = build};
}

void py_heap_forget(struct py_heap *heap)
{
    hash_map_free(&heap->types);
    hash_map_free(&heap->strings);
    hash_map_free(&heap->codes);
}

void py_heap_free(struct py_heap *heap)
{
    py_heap_forget(heap);
    arena_free(&heap->arena);
}

static const char *c_string(struct py_heap *heap, uint64_t address)
{
    char name[MAX_NAME];
    return address && memory_read_string(heap->remote.memory, address, name, sizeof(name))
               ? arena_strdup(&heap->arena, name)
               : NULL;
}

const struct py_type *py_type_at(struct py_heap *heap, uint64_t address)
{
    static const struct py_type none = {.name = ""};
    const struct py_type *known = address ? hash_map_pointer(&heap->types, address) : &none;
    if (known)
        return known;
    bool is_type = py_get(heap, py_get(heap, address, OBJECT_TYPE), TYPE_FLAGS) & PY_TYPE_IS_TYPE;
    const char *name = is_type ? c_string(heap, py_get(heap, address, TYPE_NAME)) : NULL;
    known = &none;
    if (name) {
        struct py_type type = {address, name, py_get(heap, address, TYPE_FLAGS),
                               py_get(heap, address, TYPE_SIZE)};
        known = arena_copy(&heap->arena, &type, sizeof(type));
    }
    hash_map_put(&heap->types, address, (uintptr_t)known);
    return known;
}

const struct py_type *py_type_of(struct py_heap *heap, uint64_t object)
{
    return py_type_at(heap, object % sizeof(uint64_t) ? 0 : py_get(heap, object, OBJECT_TYPE));
}

bool py_is(struct py_heap *heap, uint64_t object, const char *type_name)
{
    return same_string(py_type_of(heap, object)->name, type_name);
}

const struct py_type *py_base_named(struct py_heap *heap, uint64_t object, const char *type_name)
{
    const struct py_type *type = py_type_of(heap, object);
    for (int depth = 0; type->address && depth < MAX_BASES; depth++) {
        if (same_string(type->name, type_name))
            return type;
        type = py_type_at(heap, py_get(heap, type->address, TYPE_BASE));
    }
    return NULL;
}

static const char *read_string(struct py_heap *heap, uint64_t object)
{
    const struct remote *remote = &heap->remote;
    uint64_t length, width = py_get(heap, object, STRING_WIDTH);
    if (!(py_type_of(heap, object)->flags & TYPE_IS_STRING) ||
        !remote_read(remote, object, OBJECT_SIZE, &length) ||
        (width != 1 && width != 2 && width != 4))
        return NULL;
    uint64_t data = !py_get(heap, object, STRING_IS_COMPACT) ? py_get(heap, object, STRING_DATA)
                    : py_get(heap, object, STRING_IS_ASCII)
                        ? object + remote_size(remote, STRING_ASCII_HEAD)
                        : remote_address(remote, object, STRING_DATA);
    uint32_t units[MAX_STRING];
    length = MIN(length, MAX_STRING);
    if (!memory_read(remote->memory, data, units, length * width))
        return NULL;
    AUTO_TEXT struct text text = {0};
    text_add_code_points(&text, units, length, width);
    return arena_strdup(&heap->arena, text_string(&text));
}

const char *py_string(struct py_heap *heap, uint64_t object)
{
    const char *string = hash_map_pointer(&heap->strings, object);
    if (!string && (string = read_string(heap, object)))
        hash_map_put(&heap->strings, object, (uintptr_t)string);
    return string;
}

struct span py_bytes(struct py_heap *heap, uint64_t object)
{
    uint64_t size = py_get(heap, object, OBJECT_SIZE);
    if (!(py_type_of(heap, object)->flags & TYPE_IS_BYTES) || !size || size > MAX_BYTES)
        return (struct span){0};
    uint64_t data = remote_address(&heap->remote, object, BYTES_DATA);
    uint8_t *bytes = arena_alloc(&heap->arena, size);
    return memory_read(heap->remote.memory, data, bytes, size)
               ? (struct span){.start = data, .bytes = bytes, .size = size}
               : (struct span){0};
}

bool py_integer(struct py_heap *heap, uint64_t object, uint64_t *value)
{
    uint64_t count = py_get(heap, object, OBJECT_SIZE);
    if (heap->build->minor >= 12) // The count has a sign below it, of which 2 is minus.
        count = (count & 3) == 2 ? UINT64_MAX : count >> 3;
    uint32_t digits[3] = {0};
    if (!(py_type_of(heap, object)->flags & TYPE_IS_INTEGER) || count > ARRAY_SIZE(digits) ||
        !memory_read(heap->remote.memory, remote_address(&heap->remote, object, INTEGER_DIGITS),
                     digits, count * sizeof(*digits)) ||
        digits[2] >> (64 - 2 * DIGIT_BITS))
        return false;
    *value = digits[0] | (uint64_t)digits[1] << DIGIT_BITS | (uint64_t)digits[2] << 2 * DIGIT_BITS;
    return true;
}

size_t py_length(struct py_heap *heap, uint64_t tuple)
{
    return py_type_of(heap, tuple)->flags & TYPE_IS_TUPLE ? py_get(heap, tuple, OBJECT_SIZE) : 0;
}

uint64_t py_element(struct py_heap *heap, uint64_t tuple, size_t index)
{
    return index < py_length(heap, tuple)
               ? py_get(heap, tuple + index * sizeof(uint64_t), TUPLE_ITEMS)
               : 0;
}

static bool is_builtin(const char *type)
{
    return string_in(type, LIST("builtin_function_or_method", "builtin_method"));
}

uint64_t py_method_self(struct py_heap *heap, uint64_t method)
{
    const char *type = py_type_of(heap, method)->name;
    return is_builtin(type) || same_string(type, "method") ? py_get(heap, method, OBJECT_SECOND)
                                                           : 0;
}

const char *py_callable_name(struct py_heap *heap, uint64_t callable)
{
    if (py_is(heap, callable, "method"))
        callable = py_get(heap, callable, OBJECT_FIRST);
    const char *type = py_type_of(heap, callable)->name;
    if (is_builtin(type))
        return c_string(heap, remote_word(&heap->remote, py_get(heap, callable, OBJECT_FIRST)));
    if (same_string(type, "method_descriptor"))
        return py_string(heap, py_get(heap, callable, OBJECT_SECOND));
    return same_string(type, "function") ? py_string(heap, py_get(heap, callable, FUNCTION_NAME))
                                         : NULL;
}
