#include "runtimes/jvm/hotspot_layout.h"

#include <stdio.h>

#define MAX_ENTRIES 4096
#define MAX_NAME 64
#define INTO(member) offsetof(struct hotspot_layout, member)

static const struct wanted_field {
    const char *type;
    const char *name;
    size_t destination;
    bool is_static;
} wanted_fields[] = {
    {"CodeCache", "_heaps", INTO(heaps), true},
    {"AbstractInterpreter", "_code", INTO(interpreter), true},
    {"GrowableArrayBase", "_len", INTO(array_length)},
    {"GrowableArray<int>", "_data", INTO(array_items)},
    {"StubQueue", "_stub_buffer", INTO(queue_buffer)},
    {"StubQueue", "_buffer_limit", INTO(queue_size)},
    {"CodeHeap", "_memory", INTO(heap_memory)},
    {"CodeHeap", "_segmap", INTO(heap_segment_map)},
    {"CodeHeap", "_log2_segment_size", INTO(heap_segment_bits)},
    {"VirtualSpace", "_low", INTO(space_low)},
    {"VirtualSpace", "_high", INTO(space_high)},
    {"CodeBlob", "_frame_size", INTO(blob_frame_words)},
    {"CodeBlob", "_frame_complete_offset", INTO(blob_frame_complete)},
    {"CodeBlob", "_code_begin", INTO(blob_code)},
    {"CodeBlob", "_name", INTO(blob_kind)},
    {"CompiledMethod", "_method", INTO(blob_method)},
    {"Method", "_constMethod", INTO(method_constant)},
    {"ConstMethod", "_constants", INTO(constant_pool)},
    {"ConstMethod", "_name_index", INTO(constant_name_index)},
    {"ConstantPool", "_pool_holder", INTO(pool_class)},
    {"Klass", "_name", INTO(class_name)},
    {"Symbol", "_length", INTO(symbol_length)},
    {"Symbol", "_body", INTO(symbol_text)},
};

/* An array of entries, which ends with one that has no type name. Exports give its layout. */
struct vm_table {
    struct module *jvm;
    struct memory *memory;
    const char *prefix;
    uint64_t entry;
    uint64_t stride;
    uint64_t type_name;
};

static bool read_export(const struct vm_table *table, const char *suffix, uint64_t *value)
{
    char name[MAX_NAME];
    snprintf(name, sizeof(name), "%s%s", table->prefix, suffix);
    struct symbol_match match;
    return module_find_export(table->jvm, name, &match) &&
           memory_read_u64(table->memory, match.address, value);
}

static bool open_table(struct vm_table *table)
{
    return read_export(table, "s", &table->entry) &&
           read_export(table, "EntryArrayStride", &table->stride) &&
           read_export(table, "EntryTypeNameOffset", &table->type_name);
}

static bool read_name(const struct vm_table *table, uint64_t offset, char name[MAX_NAME])
{
    uint64_t address;
    return memory_read_u64(table->memory, table->entry + offset, &address) && address &&
           memory_read_string(table->memory, address, name, MAX_NAME);
}

static bool read_fields(struct vm_table table, struct hotspot_layout *layout)
{
    uint64_t field_name, offset, address, found = 0;
    if (!open_table(&table) || !read_export(&table, "EntryFieldNameOffset", &field_name) ||
        !read_export(&table, "EntryOffsetOffset", &offset) ||
        !read_export(&table, "EntryAddressOffset", &address))
        return false;
    char type[MAX_NAME], name[MAX_NAME];
    for (int n = 0; n < MAX_ENTRIES && read_name(&table, table.type_name, type); n++) {
        for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++) {
            const struct wanted_field *wanted = &wanted_fields[i];
            uint64_t *destination = (uint64_t *)((char *)layout + wanted->destination);
            if (strcmp(type, wanted->type) == 0 && read_name(&table, field_name, name) &&
                strcmp(name, wanted->name) == 0 &&
                memory_read_u64(table.memory, table.entry + (wanted->is_static ? address : offset),
                                destination))
                found |= UINT64_C(1) << i;
        }
        table.entry += table.stride;
    }
    return found == (UINT64_C(1) << ARRAY_SIZE(wanted_fields)) - 1;
}

static bool read_type_size(struct vm_table table, const char *wanted, uint64_t *size)
{
    uint64_t offset;
    if (!open_table(&table) || !read_export(&table, "EntrySizeOffset", &offset))
        return false;
    char type[MAX_NAME];
    for (int n = 0; n < MAX_ENTRIES && read_name(&table, table.type_name, type); n++) {
        if (strcmp(type, wanted) == 0)
            return memory_read_u64(table.memory, table.entry + offset, size);
        table.entry += table.stride;
    }
    return false;
}

bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct hotspot_layout *layout)
{
    struct vm_table types = {jvm, memory, "gHotSpotVMType"};
    return read_fields((struct vm_table){jvm, memory, "gHotSpotVMStruct"}, layout) &&
           read_type_size(types, "HeapBlock", &layout->block_header_size) &&
           read_type_size(types, "ConstantPool", &layout->pool_header_size);
}
