#include "runtimes/php/layout.h"

#include "base/text.h"
#include "modules/elf_file.h"

#define NEWEST_MINOR 5
#define VERSION_SIZE sizeof("8.10")
#define VERSION_PREFIX "X-Powered-By: PHP/"

static const struct field fields[PHP_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/php/fields.def"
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
