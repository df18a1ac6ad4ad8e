#include "runtimes/hotspot/vm_structs.h"

#include "base/key_map.h"
#include "base/text.h"
#include "remote/record.h"

#include <stdio.h>

#define MAX_ENTRIES 8192
#define MAX_NAME 128

/* Each table ends with an entry that has no name. More exports give the layout of its entries. */
static const struct table {
    const char *prefix;
    const char *type, *name, *value; /* members of an entry; the first two may be NULL */
    uint32_t value_size;
    bool is_of_types; /* the value points to the name of the field's type */
} tables[] = {
    {"gHotSpotVMStruct", "TypeName", "FieldName", "TypeString", 8, true},
    {"gHotSpotVMStruct", "TypeName", "FieldName", "Offset", 8},
    {"gHotSpotVMStruct", "TypeName", "FieldName", "Address", 8},
    {"gHotSpotVMType", "TypeName", NULL, "Size", 8},
    {"gHotSpotVMIntConstant", NULL, "Name", "Value", 4},
    {"gHotSpotVMLongConstant", NULL, "Name", "Value", 8},
};

struct vm_structs {
    struct module *jvm;
    struct remote remote;
    struct key_map values, type_names;
};

static uint64_t read_export(struct vm_structs *vm, const struct table *table, const char *format,
                            const char *member)
{
    char name[MAX_NAME];
    struct symbol_match match;
    snprintf(name, sizeof(name), format, table->prefix, member);
    return member && module_find_export(vm->jvm, name, &match)
               ? remote_word(&vm->remote, match.address)
               : 0;
}

static bool read_name(struct vm_structs *vm, uint64_t slot, char name[MAX_NAME])
{
    uint64_t address = remote_word(&vm->remote, slot);
    return address && memory_read_string(vm->remote.memory, address, name, MAX_NAME);
}

static void read_table(struct vm_structs *vm, const struct table *table)
{
    uint64_t entry = read_export(vm, table, "%s%s", "s");
    uint64_t stride = read_export(vm, table, "%s%s", "EntryArrayStride");
    uint64_t type_at = read_export(vm, table, "%sEntry%sOffset", table->type);
    uint64_t name_at = read_export(vm, table, "%sEntry%sOffset", table->name);
    uint64_t value_at = read_export(vm, table, "%sEntry%sOffset", table->value);
    char type[MAX_NAME] = "", name[MAX_NAME] = "";
    for (int n = 0; entry && stride && n < MAX_ENTRIES; n++, entry += stride) {
        uint64_t value = 0;
        if ((table->type && !read_name(vm, entry + type_at, type)) ||
            (table->name && !read_name(vm, entry + name_at, name)) ||
            !memory_read(vm->remote.memory, entry + value_at, &value, table->value_size))
            return;
        // A field has an offset or an address, and 0 for the other.
        struct key_map *map = table->is_of_types ? &vm->type_names : &vm->values;
        if (value || !key_map_find(map, STRING_KEY(type, name)))
            key_map_put(map, STRING_KEY(type, name), value);
    }
}

/* Numbers change their widths between releases. */
static void take_size(struct vm_structs *vm, const char *type, const char *name,
                      struct field_place *place)
{
    const uint64_t *address = key_map_find(&vm->type_names, STRING_KEY(type, name));
    char own_type[MAX_NAME];
    if (!address || !memory_read_string(vm->remote.memory, *address, own_type, sizeof(own_type)))
        return;
    const char *bare = own_type + (starts_with(own_type, "const ") ? strlen("const ") : 0);
    const uint64_t *size = key_map_find(&vm->values, STRING_KEY(bare, ""));
    if (size && *size && *size <= sizeof(uint64_t))
        place->size = (uint32_t)*size;
}

static bool find_field(void *source, const char *type, const char *name, struct field_place *place)
{
    const uint64_t *value =
        key_map_find(&((struct vm_structs *)source)->values, STRING_KEY(type, name));
    if (value && *name)
        place->offset = *value;
    else if (value)
        place->size = (uint32_t)*value;
    take_size(source, type, name, place);
    return value;
}

bool layout_from_vm_structs(struct layout *layout, const struct field *fields, size_t count,
                            struct module *jvm, struct memory *memory)
{
    struct vm_structs vm = {jvm, {.memory = memory}};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        read_table(&vm, &tables[i]);
    bool is_whole = layout_resolve(layout, fields, count, find_field, &vm);
    key_map_free(&vm.values);
    key_map_free(&vm.type_names);
    return is_whole;
}
