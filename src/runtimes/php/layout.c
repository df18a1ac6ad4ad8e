#include "runtimes/php/layout.h"

#define VERSION_PREFIX "X-Powered-By: PHP/"

static const struct field fields[PHP_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/php/fields.def"
};

#define TABLED_FIELDS PHP_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/php/layouts/all.def"
};

struct loading {
    uint64_t globals;
    struct memory *memory;
};

/* The table of functions lies just before the current frame, once the engine has started. */
static bool complete(struct layout *layout, void *context)
{
    const struct loading *loading = context;
    struct remote remote = {layout, loading->memory};
    uint64_t functions = remote_get(&remote, loading->globals, GLOBALS_FUNCTIONS);
    return !functions || php_type_of(&remote, functions) == PHP_ARRAY;
}

bool php_load(struct binary *binary, struct process *process)
{
    struct module *module = binary->module;
    if (!module_find_export(module, "zend_get_executed_lineno", NULL))
        return false;
    char version[sizeof("10.10.100")];
    module_text_after(module, ".rodata", VERSION_PREFIX, version, sizeof(version));
    struct symbol_match globals;
    if (!module_find_export(module, "executor_globals", &globals))
        return binary_refuse(binary, "it is a thread-safe (ZTS) build");
    struct php_build *build = binary->facts;
    *build = (struct php_build){{module}, globals.address};
    module_find_export(module, "execute_ex", &build->loop.symbol);
    // Extensions are built once for a whole series, so its structs stay as they are.
    struct layout_search search = {
        fields, PHP_FIELD_COUNT,      tables,
        module, .complete = complete, &(struct loading){globals.address, &process->target->memory}};
    layout_search_set_release(&search, version);
    return binary_find_layout(binary, &build->layout, &search);
}
