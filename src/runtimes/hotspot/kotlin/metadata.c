/* The annotation @DebugMetadata, in the form of a class file's RuntimeVisibleAnnotations. */
#include "runtimes/hotspot/kotlin/metadata.h"

#include "runtimes/hotspot/jars.h"

#define ARRAY_HEADER 4
#define MOST_NESTING 8
#define DEBUG_METADATA "Lkotlin/coroutines/jvm/internal/DebugMetadata;"

struct reading {
    struct jvm_stream stream;
    uint64_t end, pool;
    uint32_t label;
    const char *class, *method, *file;
    int32_t line;
};

static uint16_t take_u16(struct reading *reading)
{
    reading->stream.has_failed |= reading->stream.at + sizeof(uint16_t) > reading->end;
    uint16_t high = jvm_stream_byte(&reading->stream);
    return (uint16_t)(high << 8 | jvm_stream_byte(&reading->stream));
}

static uint64_t constant(const struct reading *reading, uint16_t index)
{
    return jvm_pool_symbol(reading->stream.jvm, reading->pool, index);
}

static void read_annotation(struct reading *reading, unsigned depth);

/* Returns its constant's index. Of an array, that of the item for the label. */
static uint16_t read_value(struct reading *reading, unsigned depth)
{
    uint8_t tag = jvm_stream_byte(&reading->stream);
    reading->stream.has_failed |= depth > MOST_NESTING;
    if (tag == '@') {
        read_annotation(reading, depth + 1);
        return 0;
    }
    uint16_t number = take_u16(reading), chosen = 0;
    if (tag == 'e')
        take_u16(reading);
    for (uint32_t i = 0; tag == '[' && i < number && !reading->stream.has_failed; i++) {
        uint16_t item = read_value(reading, depth + 1);
        chosen = i + 1 == reading->label ? item : chosen;
    }
    return tag == '[' ? chosen : number;
}

static void read_annotation(struct reading *reading, unsigned depth)
{
    struct jvm *jvm = reading->stream.jvm;
    bool is_wanted = jvm_symbol_is(jvm, constant(reading, take_u16(reading)), DEBUG_METADATA);
    for (uint16_t left = take_u16(reading); left-- && !reading->stream.has_failed;) {
        uint64_t name = constant(reading, take_u16(reading));
        uint64_t value = constant(reading, read_value(reading, depth));
        const char **text = !is_wanted                      ? NULL
                            : jvm_symbol_is(jvm, name, "c") ? &reading->class
                            : jvm_symbol_is(jvm, name, "m") ? &reading->method
                            : jvm_symbol_is(jvm, name, "f") ? &reading->file
                                                            : NULL;
        if (text)
            *text = jvm_symbol(jvm, value);
        else if (is_wanted && jvm_symbol_is(jvm, name, "l"))
            reading->line = (int32_t)value;
    }
}

struct logical_frame kotlin_place(struct jvm *jvm, const struct java_class *class, uint32_t label)
{
    const struct remote *vm = &jvm->vm;
    // They are the first member of an InstanceKlass, and the class's own are the first of them.
    uint64_t array = remote_word(vm, remote_word(vm, class->address + remote_size(vm, CLASS_HEAD)));
    struct reading reading = {{jvm, array + ARRAY_HEADER, !array},
                              array + ARRAY_HEADER + (uint32_t)remote_word(vm, array),
                              remote_get(vm, class->address, CLASS_POOL),
                              label};
    for (uint16_t left = take_u16(&reading); left-- && !reading.stream.has_failed;)
        read_annotation(&reading, 0);
    struct logical_frame frame = {{class->name}, JVM_LABEL, java_jar_of(jvm, class)};
    if (!reading.class || !reading.method)
        return frame;
    char *function = arena_printf(&jvm->arena, "%s.%s", reading.class, reading.method);
    for (char *slash = function; (slash = strchr(slash, '/'));)
        *slash = '.';
    frame.name = (struct code_name){function, reading.file, (unsigned)MAX(reading.line, 0)};
    return frame;
}
