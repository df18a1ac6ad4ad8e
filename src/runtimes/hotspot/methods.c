#include "runtimes/hotspot/methods.h"

#include "base/text.h"
#include "runtimes/hotspot/classes.h"
#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/jars.h"

#define MAX_INLINING 256
#define MAX_PLACES (1 << 20)
#define HAS_LINE_TABLE 1
#define LONG_ENTRY 0xff
#define NO_BYTECODE INT32_MIN
#define INVOKESPECIAL 0xb7
#define CALL_LENGTH 3

struct method {
    const char *name, *file, *jar;
    uint64_t code, code_size;
    uint64_t lines_end; /* 0 if it has no table of lines, which follows the code */
};

static const struct method *method_at(struct jvm *jvm, uint64_t address)
{
    const struct method *known = hash_map_pointer(&jvm->methods, address);
    if (known)
        return known;
    const struct remote *vm = &jvm->vm;
    uint64_t constant = remote_get(vm, address, METHOD_CONSTANT);
    uint64_t pool = remote_get(vm, constant, CONSTANT_POOL);
    const struct java_class *class = java_class_at(jvm, remote_get(vm, pool, POOL_CLASS));
    const char *name =
        jvm_symbol(jvm, jvm_pool_symbol(jvm, pool, remote_get(vm, constant, CONSTANT_NAME_INDEX)));
    if (!class || !name)
        return NULL;
    uint64_t file =
        remote_get(vm, pool, POOL_FILE_INDEX) | remote_get(vm, class->address, CLASS_FILE_INDEX);
    struct method method = {
        arena_printf(&jvm->arena, "%s.%s", class->name, name),
        jvm_symbol(jvm, jvm_pool_symbol(jvm, pool, file)),
        java_jar_of(jvm, class),
        constant + remote_size(vm, CONSTANT),
        remote_get(vm, constant, CONSTANT_CODE_SIZE),
        remote_get(vm, constant, CONSTANT_FLAGS) & HAS_LINE_TABLE
            ? constant + MIN(remote_get(vm, constant, CONSTANT_SIZE), MIB) * WORD
            : 0,
    };
    known = arena_copy(&jvm->arena, &method, sizeof(method));
    hash_map_put(&jvm->methods, address, (uintptr_t)known);
    return known;
}

/* The table is in no order. A short entry has five bits for the bytecode and three for the line. */
static unsigned line_of(struct jvm *jvm, const struct method *method, int64_t bytecode)
{
    struct jvm_stream stream = {jvm, method->code + method->code_size};
    int64_t start = 0, line = 0, best_start = -1, best_line = 0;
    for (uint8_t head; stream.at < method->lines_end && (head = jvm_stream_byte(&stream));) {
        start += head == LONG_ENTRY ? jvm_stream_signed(&stream) : head >> 3;
        line += head == LONG_ENTRY ? jvm_stream_signed(&stream) : head & 7;
        stream.has_failed |= (uint64_t)start > method->code_size;
        if (start <= bytecode && start >= best_start && best_start != bytecode) {
            best_start = start;
            best_line = line;
        }
    }
    return stream.has_failed || best_line < 0 ? 0 : (unsigned)best_line;
}

static struct logical_frame frame_of(struct jvm *jvm, const struct method *method, int64_t bytecode)
{
    unsigned line = bytecode == NO_BYTECODE ? 0 : line_of(jvm, method, MAX(bytecode, 0));
    if (bytecode >= CALL_LENGTH && (uint64_t)bytecode < method->code_size &&
        (uint8_t)remote_word(&jvm->vm, method->code + (uint64_t)bytecode - CALL_LENGTH) ==
            INVOKESPECIAL)
        hash_map_put(&jvm->calls_on_new, hash_string(line, method->name), true);
    return (struct logical_frame){{method->name, method->file, line}, JVM_LABEL, method->jar};
}

bool java_calls_new_object(const struct jvm *jvm, const struct code_name *frame)
{
    return hash_map_find(&jvm->calls_on_new, hash_string(frame->line, frame->function));
}

static const struct java_place *keep(struct jvm *jvm, uint64_t key, struct java_place place)
{
    if (place.count)
        place.frames = arena_copy(&jvm->arena, place.frames, place.count * sizeof(*place.frames));
    const struct java_place *kept = arena_copy(&jvm->arena, &place, sizeof(place));
    hash_map_put(&jvm->places, key, (uintptr_t)kept);
    return kept;
}

const struct java_place *java_interpreted_place(struct jvm *jvm, uint64_t address,
                                                uint64_t bytecode_pointer)
{
    const struct method *method = method_at(jvm, address);
    if (!method || (method->code_size && bytecode_pointer - method->code >= method->code_size))
        return NULL;
    uint64_t key = method->code_size ? bytecode_pointer : address;
    const struct java_place *known = hash_map_pointer(&jvm->places, key);
    if (known)
        return known;
    struct logical_frame frame = frame_of(
        jvm, method, method->code_size ? (int64_t)(bytecode_pointer - method->code) : NO_BYTECODE);
    return keep(jvm, key, (struct java_place){&frame, 1, .is_exact = true});
}

struct tables {
    uint64_t places, place_count, scopes, methods;
};

static struct tables tables_of(struct jvm *jvm, uint64_t blob)
{
    const struct remote *vm = &jvm->vm;
    if (!layout_has_feature(&jvm->layout, FEATURE_SCOPES))
        return (struct tables){0};
    uint64_t fixed = jvm_has(jvm, BLOB_FIXED_DATA) ? remote_get(vm, blob, BLOB_FIXED_DATA) : blob;
    uint64_t changing = jvm_has(jvm, BLOB_CHANGING_DATA) ? remote_get(vm, blob, BLOB_CHANGING_DATA)
                        : jvm_has(jvm, BLOB_FIXED_DATA)  ? blob + remote_get(vm, blob, BLOB_DATA)
                                                         : blob;
    uint64_t start = remote_get(vm, blob, BLOB_PLACES), end = remote_get(vm, blob, BLOB_PLACES_END);
    return (struct tables){fixed + start, MIN((end - start) / remote_size(vm, PLACE), MAX_PLACES),
                           jvm_has(jvm, BLOB_SCOPES)
                               ? remote_get(vm, blob, BLOB_SCOPES)
                               : fixed + remote_get(vm, blob, BLOB_SCOPES_OFFSET),
                           changing + remote_get(vm, blob, BLOB_METHODS)};
}

/* The first recorded place from `offset` on that has a scope; or 0. */
static uint64_t find_place(const struct remote *vm, const struct tables *tables, int64_t offset)
{
    uint64_t low = 0, size = remote_size(vm, PLACE);
    for (uint64_t high = tables->place_count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (remote_get_signed(vm, tables->places + middle * size, PLACE_PC) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    while (low < tables->place_count && !remote_get(vm, tables->places + low * size, PLACE_SCOPE))
        low++;
    return low < tables->place_count ? tables->places + low * size : 0;
}

/* Each scope names the one that it is inlined into, and the last is of the blob's own method. */
static size_t read_scopes(struct jvm *jvm, const struct tables *tables, uint64_t scope,
                          const struct method *root, struct logical_frame frames[MAX_INLINING])
{
    const struct method *method = NULL;
    size_t count = 0;
    for (; scope && count < MAX_INLINING; count++) {
        struct jvm_stream stream = {jvm, tables->scopes + scope};
        scope = jvm_stream_unsigned(&stream);
        uint64_t index = jvm_stream_unsigned(&stream);
        method = method_at(jvm, remote_word(&jvm->vm, tables->methods + (index - 1) * WORD));
        if (!method)
            return 0;
        int64_t bytecode = (int64_t)jvm_stream_unsigned(&stream) - 1;
        if (bytecode > (int64_t)method->code_size && bytecode < INT32_MAX)
            return 0;
        frames[count] = frame_of(jvm, method, bytecode);
        frames[count].is_inlined = scope;
    }
    return !scope && method == root ? count : 0;
}

const struct java_place *java_compiled_place(struct jvm *jvm, uint64_t pc)
{
    const struct java_place *known = hash_map_pointer(&jvm->places, pc);
    uint64_t blob = known ? 0 : jvm_blob_at(jvm, pc);
    if (!blob)
        return known;
    const struct remote *vm = &jvm->vm;
    struct logical_frame frames[MAX_INLINING];
    struct java_place place = {
        frames, 0, jvm_blob_kind(jvm, blob), blob, jvm_blob_frame_size(jvm, blob), true};
    bool is_native = same_string(place.stub, "native nmethod");
    const struct method *root = is_native || same_string(place.stub, "nmethod")
                                    ? method_at(jvm, remote_get(vm, blob, BLOB_METHOD))
                                    : NULL;
    if (root && !is_native) {
        struct tables tables = tables_of(jvm, blob);
        int64_t offset = (int64_t)(pc - jvm_blob_code(jvm, blob));
        uint64_t recorded = find_place(vm, &tables, offset);
        place.count =
            read_scopes(jvm, &tables, remote_get(vm, recorded, PLACE_SCOPE), root, frames);
        place.is_exact = place.count && remote_get_signed(vm, recorded, PLACE_PC) == offset;
    }
    if (root && !place.count)
        frames[place.count++] = frame_of(jvm, root, NO_BYTECODE);
    place.stub = root ? NULL : place.stub;
    return keep(jvm, pc, place);
}

const struct java_place *java_caller_place(struct jvm *jvm, uint64_t pc, struct memory *stack,
                                           uint64_t sp)
{
    const struct java_place *place = java_compiled_place(jvm, pc);
    if (!place || place->is_exact)
        return place;
    uint64_t original = 0;
    memory_read_u64(stack, sp + remote_get(&jvm->vm, place->blob, BLOB_ORIGINAL_PC), &original);
    const struct java_place *before = java_compiled_place(jvm, original);
    if (before && before->is_exact && before->blob == place->blob)
        return before;
    // Only the method is known.
    const struct java_place *known = hash_map_pointer(&jvm->places, place->blob);
    struct logical_frame root = place->frames[place->count - 1];
    root.name.line = 0;
    return known && known->count
               ? known
               : keep(jvm, place->blob,
                      (struct java_place){&root, 1, NULL, place->blob, place->frame_size});
}
