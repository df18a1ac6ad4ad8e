#include "runtimes/hotspot/classes.h"

#define MAX_SUPERS 256
#define MAX_CLASSES 1000000
#define ARRAY_HEADER 4

/* A hidden class has its address after its name, which would keep equal stacks apart. */
static const char *dotted(const char *symbol)
{
    char *name = (char *)symbol, *suffix = name ? strstr(name, "+0x") : NULL;
    if (suffix)
        *suffix = '\0';
    for (char *slash = name; slash && (slash = strchr(slash, '/'));)
        *slash = '.';
    return name;
}

static const struct java_class *class_at(struct jvm *jvm, uint64_t address, unsigned depth)
{
    const uint64_t *known = hash_map_find(&jvm->classes, address);
    if (known || !address || depth > MAX_SUPERS)
        return hash_map_pointer(&jvm->classes, address);
    uint64_t super = remote_get(&jvm->vm, address, CLASS_SUPER);
    struct java_class class = {
        address, dotted(jvm_symbol(jvm, remote_get(&jvm->vm, address, CLASS_NAME))),
        class_at(jvm, super, depth + 1), (int32_t)remote_get(&jvm->vm, address, CLASS_LAYOUT)};
    bool is_sound = class.name && (class.super || !super);
    const struct java_class *kept =
        is_sound ? arena_copy(&jvm->arena, &class, sizeof(class)) : NULL;
    hash_map_put(&jvm->classes, address, (uintptr_t)kept);
    return kept;
}

const struct java_class *java_class_at(struct jvm *jvm, uint64_t address)
{
    return class_at(jvm, address, 0);
}

bool java_class_extends(const struct java_class *class, const struct java_class *base)
{
    while (class && class != base)
        class = class->super;
    return class;
}

static uint64_t own_symbol(struct jvm *jvm, uint64_t index)
{
    return remote_word(&jvm->vm, remote_constant(&jvm->vm, VM_SYMBOLS) + index * WORD);
}

/* The fields that the JVM has added follow the declared ones, and are named by its own symbols. */
static uint32_t offset_in_array(struct jvm *jvm, uint64_t class, const char *name)
{
    struct {
        uint16_t access, name, signature, value, low, high;
    } field;
    uint64_t pool = remote_get(&jvm->vm, class, CLASS_POOL);
    uint64_t array = remote_get(&jvm->vm, class, CLASS_FIELD_ARRAY);
    uint64_t declared = remote_get(&jvm->vm, class, CLASS_FIELD_COUNT);
    size_t count = (uint16_t)remote_word(&jvm->vm, array) * sizeof(uint16_t) / sizeof(field);
    for (size_t i = 0; i < MAX(count, declared) &&
                       memory_read(jvm->vm.memory, array + ARRAY_HEADER + i * sizeof(field), &field,
                                   sizeof(field));
         i++)
        if (jvm_symbol_is(jvm,
                          i < declared ? jvm_pool_symbol(jvm, pool, field.name)
                                       : own_symbol(jvm, field.name),
                          name))
            return ((uint32_t)field.high << 16 | field.low) >> 2;
    return 0;
}

/* If there is no such field, `end` is where the last one ends. */
static uint32_t offset_in_stream(struct jvm *jvm, uint64_t class, const char *name, uint64_t *end)
{
    enum { INJECTED = 2, WITH_EXTRA_NUMBERS = 1 | 4 | 16 };
    uint64_t pool = remote_get(&jvm->vm, class, CLASS_POOL);
    struct jvm_stream stream = {jvm,
                                remote_get(&jvm->vm, class, CLASS_FIELD_STREAM) + ARRAY_HEADER};
    uint16_t left = (uint16_t)jvm_stream_unsigned(&stream);
    for (left += jvm_stream_unsigned(&stream); left-- && !stream.has_failed;) {
        uint32_t index = jvm_stream_unsigned(&stream);
        jvm_stream_unsigned(&stream); // Its signature.
        uint32_t offset = jvm_stream_unsigned(&stream);
        jvm_stream_unsigned(&stream); // Its access flags.
        uint32_t flags = jvm_stream_unsigned(&stream);
        for (int extra = __builtin_popcount(flags & WITH_EXTRA_NUMBERS); extra--;)
            jvm_stream_unsigned(&stream);
        uint64_t symbol =
            flags & INJECTED ? own_symbol(jvm, index) : jvm_pool_symbol(jvm, pool, index);
        if (jvm_symbol_is(jvm, symbol, name))
            return offset;
    }
    *end = stream.at;
    return 0;
}

bool java_fields_decode(struct jvm *jvm, const struct java_class *class)
{
    uint64_t array = class ? remote_get(&jvm->vm, class->address, CLASS_FIELD_STREAM) : 0, end = 0;
    return array && !offset_in_stream(jvm, class->address, "/", &end) &&
           end == array + ARRAY_HEADER + (uint32_t)remote_word(&jvm->vm, array);
}

uint32_t java_field_offset(struct jvm *jvm, const struct java_class *class, const char *name)
{
    return !class ? 0
           : jvm_has(jvm, CLASS_FIELD_STREAM)
               ? offset_in_stream(jvm, class->address, name, &(uint64_t){0})
               : offset_in_array(jvm, class->address, name);
}

static void each_in_loader(struct jvm *jvm, uint64_t loader, java_class_visitor *visit,
                           void *argument)
{
    uint64_t class = remote_get(&jvm->vm, loader, LOADER_CLASSES), landmark = 0;
    for (size_t count = 1; class && class != landmark && count < MAX_CLASSES; count++) {
        visit(argument, class);
        landmark = count & (count - 1) ? landmark : class;
        class = remote_get(&jvm->vm, class, CLASS_NEXT);
    }
}

/* The lowest bit of a link marks an entry of the shared archive. */
static void each_in_dictionary(struct jvm *jvm, java_class_visitor *visit, void *argument)
{
    const struct remote *vm = &jvm->vm;
    uint64_t table = remote_static(vm, DICTIONARY), buckets = remote_get(vm, table, TABLE_BUCKETS);
    size_t steps = 0;
    for (uint64_t i = 0; i < MIN(remote_get(vm, table, TABLE_SIZE), MAX_CLASSES); i++)
        for (uint64_t entry = remote_word(vm, buckets + i * WORD); entry && steps++ < MAX_CLASSES;
             entry = remote_get(vm, entry, ENTRY_NEXT) & ~UINT64_C(1))
            visit(argument, remote_get(vm, entry, ENTRY_VALUE));
}

void java_each_class(struct jvm *jvm, bool needs_all, java_class_visitor *visit, void *argument)
{
    const struct remote *vm = &jvm->vm;
    if (!jvm_has(jvm, LOADER_CLASSES)) {
        each_in_dictionary(jvm, visit, argument);
        return;
    }
    uint64_t loader = needs_all ? remote_static(vm, LOADERS)
                                : remote_get(vm, remote_static(vm, OBJECT_CLASS), CLASS_LOADER);
    for (size_t count = 0; loader && count < MAX_CLASSES; count++) {
        each_in_loader(jvm, loader, visit, argument);
        loader = needs_all ? remote_get(vm, loader, LOADER_NEXT) : 0;
    }
}
