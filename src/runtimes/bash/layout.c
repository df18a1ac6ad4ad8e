#include "runtimes/bash/layout.h"

#include "base/text.h"

#define MOST_BUCKETS (1 << 20)
#define LONGEST_CHAIN 10000
#define FNV_PRIME 16777619
#define FNV_BASIS 2166136261

static const struct field fields[BASH_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/bash/fields.def"
};

#define TABLED_FIELDS BASH_FIELD_COUNT
static const struct layout_table tables[] = {
#include "runtimes/bash/layouts/all.def"
};

/* Its tables hash with FNV-1, which 4.4 starts from 0. */
uint64_t bash_variable(const struct remote *remote, const struct bash_build *build,
                       const char *name)
{
    uint64_t table = remote_get(remote, remote_word(remote, build->globals), CONTEXT_TABLE);
    uint64_t size = remote_get(remote, table, TABLE_SIZE);
    for (int is_old = 0; is_old <= 1 && size && size <= MOST_BUCKETS; is_old++) {
        uint32_t hash = is_old ? 0 : FNV_BASIS;
        for (const char *each = name; *each; each++)
            hash = hash * FNV_PRIME ^ (uint8_t)*each;
        uint64_t entry = remote_word(remote, remote_get(remote, table, TABLE_BUCKETS) +
                                                 hash % size * sizeof(entry));
        for (int steps = 0; entry && steps < LONGEST_CHAIN; steps++) {
            char key[16];
            if (memory_read_string(remote->memory, remote_get(remote, entry, ENTRY_KEY), key,
                                   sizeof(key)) &&
                same_string(key, name))
                return remote_get(remote, entry, ENTRY_VARIABLE);
            entry = remote_get(remote, entry, ENTRY_NEXT);
        }
    }
    return 0;
}

struct loading {
    const struct bash_build *build;
    struct memory *memory;
};

/* No script can unset BASH_SOURCE. An array is a ring, whose head has the index -1. */
static bool complete(struct layout *layout, void *context)
{
    const struct loading *loading = context;
    struct remote remote = {layout, loading->memory};
    uint64_t head = REMOTE_CHAIN(&remote, bash_variable(&remote, loading->build, "BASH_SOURCE"),
                                 VARIABLE_VALUE, ARRAY_HEAD);
    return !(uint32_t)remote_word(&remote, loading->build->is_executing) ||
           remote_get_signed(&remote, head, ELEMENT_INDEX) == -1;
}

/* It exports its variables for the sake of loadable builtins, so a stripped one does too. */
bool bash_load(struct binary *binary, struct process *process)
{
    struct module *module = binary->module;
    if (!module->is_executable || !module_export(module, "this_shell_function"))
        return false;
    struct bash_build *build = binary->facts;
    *build =
        (struct bash_build){.loop.module = module,
                            .globals = module_export(module, "global_variables"),
                            .line = module_export(module, "line_number"),
                            .is_executing = module_export(module, "executing"),
                            .command_string = module_export(module, "command_execution_string")};
    module_find_export(module, "execute_command_internal", &build->loop.symbol);
    module_data_used_by(module, "executing_line_number", build->line_data, MOST_BASH_DATA);
    char version[sizeof("10.10.100")];
    module_text_after(module, ".rodata", "@(#)Bash version ", version, sizeof(version));
    struct layout_search search = {
        fields, BASH_FIELD_COUNT,     tables,
        module, .complete = complete, &(struct loading){build, &process->target->memory}};
    layout_search_set_release(&search, version);
    return binary_find_layout(binary, &build->layout, &search);
}
