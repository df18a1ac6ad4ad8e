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

#define SIZE "!"
#define GLOBAL NULL
#define INTO(member) offsetof(struct clr_layout, member)

static const struct wanted_value {
    const char *type;
    const char *name;
    size_t destination;
} wanted_values[] = {
    {"RangeSectionMap", "TopLevelData", INTO(map_top_level)},
    {"RangeSectionFragment", "RangeBegin", INTO(fragment_begin)},
    {"RangeSectionFragment", "RangeEndOpen", INTO(fragment_end)},
    {"RangeSectionFragment", "RangeSection", INTO(fragment_section)},
    {"RangeSectionFragment", "Next", INTO(fragment_next)},
    {"RangeSection", "RangeBegin", INTO(section_begin)},
    {"RangeSection", "HeapList", INTO(section_heap)},
    {"RangeSection", "R2RModule", INTO(section_module)},
    {"CodeHeapListNode", "StartAddress", INTO(heap_start)},
    {"CodeHeapListNode", "EndAddress", INTO(heap_end)},
    {"CodeHeapListNode", "MapBase", INTO(heap_map_base)},
    {"CodeHeapListNode", "HeaderMap", INTO(heap_nibbles)},
    {"RealCodeHeader", "MethodDesc", INTO(header_method)},
    {"RealCodeHeader", "NumUnwindInfos", INTO(header_function_count)},
    {"RealCodeHeader", "UnwindInfos", INTO(header_functions)},
    {"ReadyToRunInfo", "CompositeInfo", INTO(r2r_composite)},
    {"ReadyToRunInfo", "NumRuntimeFunctions", INTO(r2r_function_count)},
    {"ReadyToRunInfo", "RuntimeFunctions", INTO(r2r_functions)},
    {"ReadyToRunInfo", "EntryPointToMethodDescMap", INTO(r2r_methods)},
    {"ReadyToRunInfo", "NumHotColdMap", INTO(r2r_hot_cold_count)},
    {"ReadyToRunInfo", "HotColdMap", INTO(r2r_hot_cold)},
    {"HashMap", "Buckets", INTO(hash_buckets)},
    {"Bucket", SIZE, INTO(bucket_size)},
    {"Bucket", "Keys", INTO(bucket_keys)},
    {"Bucket", "Values", INTO(bucket_values)},
    {"MethodDesc", "ChunkIndex", INTO(method_chunk_index)},
    {"MethodDesc", "Flags", INTO(method_flags)},
    {"MethodDesc", "Flags3AndTokenRemainder", INTO(method_token)},
    {"DynamicMethodDesc", "MethodName", INTO(dynamic_method_name)},
    {"MethodDescChunk", SIZE, INTO(chunk_size)},
    {"MethodDescChunk", "MethodTable", INTO(chunk_type)},
    {"MethodDescChunk", "FlagsAndTokenRange", INTO(chunk_token)},
    {"MethodTable", "Module", INTO(type_module)},
    {"MethodTable", "MTFlags2", INTO(type_flags2)},
    {"Module", "ReadyToRunInfo", INTO(module_r2r)},
    {"Module", "PEAssembly", INTO(module_assembly_file)},
    {"PEAssembly", "PEImage", INTO(assembly_file_image)},
    {"PEImage", "LoadedImageLayout", INTO(image_layout)},
    {"PEImageLayout", "Base", INTO(layout_base)},
    {"PEImageLayout", "Size", INTO(layout_size)},
    {"PEImageLayout", "Flags", INTO(layout_flags)},
    {GLOBAL, "ExecutionManagerCodeRangeMapAddress", INTO(code_map)},
    {GLOBAL, "StubCodeBlockLast", INTO(last_stub_kind)},
    {GLOBAL, "MethodDescAlignment", INTO(method_alignment)},
    {GLOBAL, "MethodDescTokenRemainderBitCount", INTO(token_remainder_bits)},
    {GLOBAL, "HashMapSlotsPerBucket", INTO(bucket_slots)},
    {GLOBAL, "HashMapValueMask", INTO(bucket_value_mask)},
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
static bool read_value(struct memory *memory, const struct descriptor *descriptor,
                       json_object *root, const struct wanted_value *wanted, uint64_t *result)
{
    if (wanted->type != GLOBAL) {
        json_object *field = member(member(member(root, "types"), wanted->type), wanted->name);
        return to_number(first_item(field) ?: field, result);
    }
    json_object *value = member(member(root, "globals"), wanted->name);
    if (first_item(value) && json_object_array_length(value) == 2)
        value = first_item(value);
    if (!first_item(value))
        return to_number(value, result);
    uint64_t index;
    return to_number(first_item(value), &index) && index < descriptor->pointer_count &&
           memory_read_u64(memory, descriptor->pointers + index * sizeof(uint64_t), result);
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

static struct error *read_values(struct memory *memory, const struct descriptor *descriptor,
                                 json_object *root, struct clr_layout *layout)
{
    for (size_t i = 0; i < ARRAY_SIZE(wanted_values); i++) {
        const struct wanted_value *wanted = &wanted_values[i];
        uint64_t *destination = (uint64_t *)((char *)layout + wanted->destination);
        if (!read_value(memory, descriptor, root, wanted, destination))
            return error_new(ERROR_FAILED, "its contract descriptor lacks %s.%s",
                             wanted->type ?: "globals", wanted->name);
    }
    if (layout->token_remainder_bits > 16 || layout->bucket_slots > 16)
        return error_new(ERROR_FAILED, "its contract descriptor has impossible values");
    return NULL;
}

struct error *clr_layout_read(struct memory *memory, uint64_t address, struct clr_layout *layout)
{
    struct descriptor descriptor;
    if (!memory_read(memory, address, &descriptor, sizeof(descriptor)) ||
        memcmp(descriptor.magic, "DNCCDAC", sizeof(descriptor.magic)) != 0 ||
        descriptor.json_size > MAX_DESCRIPTOR_SIZE)
        return error_new(ERROR_FAILED, "its contract descriptor cannot be read");

    AUTO_FREE char *json = xcalloc(descriptor.json_size + 1, 1);
    bool readable = memory_read(memory, descriptor.json, json, descriptor.json_size);
    json_object *root = readable ? json_tokener_parse(json) : NULL;
    if (!root)
        return error_new(ERROR_FAILED, "its contract descriptor is not JSON");
    struct error *error = check_contracts(root) ?: read_values(memory, &descriptor, root, layout);
    json_object_put(root);
    return error;
}
