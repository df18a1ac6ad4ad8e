#include "runtimes/v8/layout.h"

#include <elf.h>
#include <stdio.h>

/* A small integer is the upper half of its word. */
#define SMI(offset) SIZED((offset) + 4, 4)
#define ITEM(index) (16 + 8 * (index))

/* Those of node 20, 22 and 24: the columns of the table. */
static const struct {
    int32_t major, minor;
    const char *operand_counts;
} versions[] = {
    {11, 3, ""},
    {12, 4, "5333213432103311111111111111111101111121"},
    {13, 6, "643321343331003311101111111111111111101111121"},
};

static const struct field fields[V8_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/v8/fields.def"
};

static const struct field types[V8_TYPE_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/v8/types.def"
};

/* 0 if there is none. */
static int32_t exported_number(struct module *module, const char *name)
{
    struct symbol_match match;
    int32_t value = 0;
    if (module_find_export(module, name, &match))
        module_read(module, match.address, &value, sizeof(value));
    return value;
}

static bool find_type(void *module, const char *type, const char *name, struct field_place *place)
{
    char symbol[128];
    snprintf(symbol, sizeof(symbol), "v8dbg_type_%s__%s_TYPE", type, name);
    place->offset = (uint32_t)exported_number(module, symbol);
    return place->offset;
}

bool v8_load(struct binary *binary, struct process *process UNUSED)
{
    struct module *module = binary->module;
    struct v8_build *build = binary->facts;
    if (!module_find_export(module, "v8dbg_HeapObjectTag", NULL))
        return false;
    int32_t major = exported_number(module, "_ZN2v88internal7Version6major_E");
    int32_t minor = exported_number(module, "_ZN2v88internal7Version6minor_E");
    size_t column = 0;
    while (column < ARRAY_SIZE(versions) &&
           (versions[column].major != major || versions[column].minor != minor))
        column++;
    const char *why = NULL;
    if (column == ARRAY_SIZE(versions))
        why = "it is not that of node 20, 22 or 24";
    else if (module->arch->elf_machine != EM_X86_64)
        why = "it is not built for x86-64";
    else if (exported_number(module, "v8dbg_TaggedSize") != sizeof(uint64_t))
        why = "it is built with compressed pointers";
    else if (!layout_resolve(&build->types, types, V8_TYPE_COUNT, find_type, module))
        why = "it does not export its types";
    if (why)
        return binary_refuse(binary, "%s (it is V8 %d.%d)", why, major, minor);
    build->module = module;
    build->operand_counts = versions[column].operand_counts;
    layout_from_table(&build->layout, fields, V8_FIELD_COUNT, column);
    return true;
}
