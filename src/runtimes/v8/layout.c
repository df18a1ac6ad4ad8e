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
    [OBJECT_MAP] = SAME(0),
    [MAP_TYPE] = SAME(SIZED(12, 2)),
    [ARRAY_LENGTH] = SAME(SMI(8)),
    [ARRAY_ITEMS] = SAME(16),
    [STRING_LENGTH] = SAME(SIZED(12, 4)),
    [STRING_CHARACTERS] = SAME(16),
    [STRING_FIRST] = SAME(16),
    [STRING_SECOND] = SAME(24),
    [STRING_OFFSET] = SAME(SMI(24)),
    [STRING_EXTERNAL] = SAME(24),
    [FUNCTION_SHARED] = AT(24, 32, 32),
    [SHARED_DATA] = SAME(8),
    [SHARED_NAME] = AT(16, 16, 24),
    [SHARED_SCRIPT] = AT(32, 32, 40),
    [WRAPPED_OBJECT] = SAME(8),
    [DEBUG_INFO_SCRIPT] = AT(24, NOWHERE, NOWHERE),
    [SCOPE_LOCAL_COUNT] = SAME(SMI(24)),
    [SCOPE_LOCALS] = AT(32, 32, 48),
    [SCRIPT_SOURCE] = SAME(8),
    [SCRIPT_NAME] = SAME(16),
    [SCRIPT_FIRST_LINE] = SAME(SMI(24)),
    [BYTECODE_POSITIONS] = AT(32, 24, 24),
    [BYTECODE_BYTES] = AT(54, 64, 64),
    [STREAM_CODE] = SAME(8),
    [CODE_DATA] = AT(16, 8, 8),
    [CODE_POSITIONS] = AT(24, 16, 16),
    [CODE_STREAM] = SAME(32),
    [CODE_START] = SAME(40),
    [CODE_KIND] = AT(BITS(48, 1, 0, 4), BITS(48, 1, 0, 4), BITS(52, 1, 0, 4)),
    [CODE_SIZE] = SMALL(4, 56, 52, 56),
    [OPTIMIZED_LITERALS] = AT(ITEM(2), ITEM(2), ITEM(3)),
    [OPTIMIZED_SHARED] = AT(ITEM(6), ITEM(6), ITEM(7)),
    [OPTIMIZED_INLININGS] = AT(ITEM(7), ITEM(7), ITEM(8)),
    [OPTIMIZED_EXITS] = AT(SMI(ITEM(8)), SMI(ITEM(8)), SMI(ITEM(9))),
    [OPTIMIZED_TRANSLATIONS] = SAME(ITEM(0)),
    [OPTIMIZED_FIRST_TRANSLATION] = AT(NOWHERE, SMI(ITEM(12)), SMI(ITEM(13))),
    [SAFEPOINT_COUNT] = SMALL(4, 0, 0, 4),
    [SAFEPOINT_SIZES] = SMALL(4, 4, 4, 8),
    [TURBOFAN_SAFEPOINTS] = AT(8, 8, 12),
    [MAGLEV_SAFEPOINTS] = SAME(16),
    [KIND_BASELINE] = AT(11, 10, 10),
};

/* These numbers depend on how V8 was configured, so they are taken from what it exports. */
static const struct field types[V8_TYPE_COUNT] = {
    [TYPE_BYTE_ARRAY] = {"ByteArray", "BYTE_ARRAY"},
    [TYPE_TRUSTED_BYTE_ARRAY] = {"TrustedByteArray", "TRUSTED_BYTE_ARRAY", FEATURE_NONE},
    [TYPE_BYTECODE] = {"BytecodeArray", "BYTECODE_ARRAY"},
    [TYPE_CODE] = {"Code", "CODE"},
    [TYPE_DEBUG_INFO] = {"DebugInfo", "DEBUG_INFO"},
    [TYPE_STREAM] = {"InstructionStream", "INSTRUCTION_STREAM"},
    [TYPE_INTERPRETER_DATA] = {"InterpreterData", "INTERPRETER_DATA"},
    [TYPE_MAP] = {"Map", "MAP"},
    [TYPE_ODDBALL] = {"Oddball", "ODDBALL"},
    [TYPE_SCOPE] = {"ScopeInfo", "SCOPE_INFO"},
    [TYPE_SCRIPT] = {"Script", "SCRIPT"},
    [TYPE_SHARED] = {"SharedFunctionInfo", "SHARED_FUNCTION_INFO"},
    [TYPE_SHARED_WRAPPER] = {"SharedFunctionInfoWrapper", "SHARED_FUNCTION_INFO_WRAPPER",
                             FEATURE_NONE},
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
