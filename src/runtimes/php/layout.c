#include "runtimes/php/layout.h"

#include "base/text.h"
#include "modules/elf_file.h"

#define NEWEST_MINOR 5
#define VERSION_SIZE sizeof("8.10")
#define VERSION_PREFIX "X-Powered-By: PHP/"

/* The columns are 8.0 to 8.5. */
static const struct field fields[PHP_FIELD_COUNT] = {
    [GLOBALS_CURRENT_FRAME] = AT(488, 488, 488, 488, 488, 512),
    [FRAME_INSTRUCTION] = SAME(0),
    [FRAME_FUNCTION] = SAME(24),
    [FRAME_THIS] = SAME(32),
    [FRAME_IS_TOP] = SAME(BITS(40, 4, 17, 1)),
    [FRAME_CALLER] = SAME(48),
    [INSTRUCTION_LINE] = SAME(SIZED(24, 4)),
    [FUNCTION_KIND] = SAME(SIZED(0, 1)),
    [FUNCTION_NAME] = SAME(8),
    [FUNCTION_CLASS] = SAME(16),
    [FUNCTION_LENGTH] = SMALL(4, 68, 68, 80, 76, 96, 96),
    [FUNCTION_INSTRUCTIONS] = AT(72, 72, 88, 80, 104, 104),
    [FUNCTION_FILE] = AT(144, 144, 152, 144, 168, 168),
    [CLASS_NAME] = SAME(8),
    [STRING_TYPE] = SAME(BITS(4, 1, 0, 4)),
    [STRING_BYTES] = SAME(24),
    [OBJECT_CLASS] = SAME(16),
    [GENERATOR_FRAME] = SAME(56),
    [GENERATOR_DELEGATE] = SAME(152),
    [FIBER_HANDLE] = SAME(64),
    [FIBER_KIND] = SAME(72),
    [FIBER_FRAME] = AT(NOWHERE, 264, 280, 288, 288, 288),
    [FIBER_BOTTOM] = AT(NOWHERE, 272, 288, 296, 296, 296),
};

/* As in "8.2.". */
static void read_version(const struct elf_file *file, char text[VERSION_SIZE])
{
    struct span data = elf_file_section(file, ".rodata");
    data = data.size ? data : (struct span){.bytes = file->bytes, .size = file->size};
    const uint8_t *found = memmem(data.bytes, data.size, VERSION_PREFIX, strlen(VERSION_PREFIX));
    size_t at = found ? (size_t)(found - data.bytes) + strlen(VERSION_PREFIX) : data.size;
    memcpy(text, data.bytes + at, MIN(data.size - at, VERSION_SIZE - 1));
}

bool php_load(struct binary *binary, struct process *process UNUSED)
{
    struct module *module = binary->module;
    if (!module_find_export(module, "zend_get_executed_lineno", NULL))
        return false;
    char version[VERSION_SIZE] = "";
    IN_MODULE (module, GUARD_FILE)
        read_version(module->file, version);
    unsigned minor = (unsigned)version[2] - '0';
    if (!string_matches(version, LIST("8.?.")) || minor > NEWEST_MINOR)
        return binary_refuse(binary, "it is not a release from 8.0 to 8.5");
    struct symbol_match globals;
    if (!module_find_export(module, "executor_globals", &globals))
        return binary_refuse(binary, "it is a thread-safe (ZTS) build");
    struct php_build *build = binary->facts;
    *build = (struct php_build){{module}, globals.address};
    module_find_export(module, "execute_ex", &build->loop.symbol);
    layout_from_table(&build->layout, fields, PHP_FIELD_COUNT, minor);
    return true;
}
