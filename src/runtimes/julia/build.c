#include "runtimes/julia/build.h"

#include "base/clock.h"
#include "base/text.h"
#include "remote/dwarf_layout.h"
#include "runtimes/julia/machine/abi.h"

#define MAX_RECORD_SIZE (64 * KIB)

static const struct field fields[JULIA_MEMBER_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/julia/fields.def"
};

#define TABLED_FIELDS JULIA_MEMBER_COUNT
static const struct layout_table tables[] = {
#include "runtimes/julia/layouts/all.def"
};

void julia_warn_unknown_layout(const struct julia_build *build, struct warnings *warnings,
                               const char *why)
{
    warnings_add(warnings, WARNING_INCOMPLETE, "julia_unknown_layout",
                 "Julia's tasks are not listed, since the layout of %s is unknown: %s",
                 build->internal->path, why);
}

static bool members_from_dwarf(struct julia_build *build)
{
    return layout_from_dwarf(&build->layout, fields, ARRAY_SIZE(fields), build->internal) &&
           layout_extent(&build->layout, 0, JULIA_MEMBER_COUNT - 1) <= MAX_RECORD_SIZE;
}

/* The loader, libjulia, has most of the public variables. System images have copies of some. */
static uint64_t public_variable(const struct julia_build *build, const struct process *process,
                                const char *name)
{
    struct module *loader = module_set_named(process->modules, "libjulia.so");
    if (!loader)
        loader = module_set_named(process->modules, "libjulia-debug.so");
    struct symbol_match match;
    bool found = (loader && module_find_export(loader, name, &match)) ||
                 module_find_export(build->internal, name, &match);
    return found ? match.address : 0;
}

static uint64_t public_value(const struct julia_build *build, const struct process *process,
                             const char *name, size_t size)
{
    uint64_t value = 0, address = public_variable(build, process, name);
    return address && memory_read(&process->target->memory, address, &value, size) ? value : 0;
}

static struct symbol_match private_symbol(const struct julia_build *build, const char *name)
{
    struct symbol_match match;
    return module_find_symbol(build->internal, name, &match) ? match : (struct symbol_match){0};
}

static void find_task_tag(struct julia_build *build, const struct process *process)
{
    // The table is indexed by the tag as a byte offset, so every other word is unused.
    uint64_t table[JULIA_SMALL_TAGS][2] = {{0}};
    uint64_t address = public_variable(build, process, "jl_small_typeof");
    uint64_t task_type = public_value(build, process, "jl_task_type", 8);
    build->task_tag = task_type;
    if (!task_type || !memory_read(&process->target->memory, address, table, sizeof(table)))
        return;
    for (size_t i = 0; i < JULIA_SMALL_TAGS; i++) {
        build->small_types[i] = table[i][0];
        if (table[i][0] == task_type)
            build->task_tag = i * JULIA_TAG_STEP;
    }
}

struct loading {
    const struct julia_build *build;
    const struct process *process;
};

static bool fits_published_offsets(struct layout *layout, void *context)
{
    const struct loading *loading = context;
    return public_value(loading->build, loading->process, "jl_task_gcstack_offset", 4) ==
               layout->at[TASK_GCSTACK].offset &&
           public_value(loading->build, loading->process, "jl_task_ptls_offset", 4) ==
               layout->at[TASK_PTLS].offset;
}

/* Julia's encodings are read from its own types, so DWARF is enough for any release. */
static struct error *find_members(struct julia_build *build, const struct process *process)
{
    struct layout_search search = {fields,
                                   ARRAY_SIZE(fields),
                                   tables,
                                   build->internal,
                                   .complete = fits_published_offsets,
                                   &(struct loading){build, process}};
    if (julia_abi_for(process->target->arch) && members_from_dwarf(build) &&
        fits_published_offsets(&build->layout, search.context))
        return NULL;
    const char *suffix = strstr(path_basename(build->internal->path), ".so.");
    layout_search_set_release(&search, suffix ? suffix + strlen(".so.") : "");
    return layout_find(&build->layout, &search);
}

/* Until the runtime has loaded Base, its types are half made and no program has run. */
static bool is_starting(const struct julia_build *build, const struct process *process)
{
    uint64_t base, address = public_variable(build, process, "jl_base_module");
    return address && memory_read_u64(&process->target->memory, address, &base) && !base;
}

bool julia_build_read(struct julia_build *build, struct process *process)
{
    if (is_starting(build, process))
        return false;
    find_task_tag(build, process);
    build->thread_count = public_variable(build, process, "jl_n_threads");
    struct error *problem =
        build->task_tag && build->thread_count
            ? find_members(build, process)
            : error_new(ERROR_FAILED, "it does not export jl_task_type and jl_n_threads");
    // Past the deadline the modules answer nothing, which says nothing about the build.
    if (problem && deadline_passed(process->deadline))
        warnings_add(process->warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "time ran out before Julia's tasks were found; raise --timeout");
    else if (problem)
        julia_warn_unknown_layout(build, process->warnings, problem->message);
    if (problem) {
        error_free(problem);
        return false;
    }
    build->nothing = public_value(build, process, "jl_nothing", 8);
    build->base_module = public_value(build, process, "jl_base_module", 8);
    build->tls_offset = public_value(build, process, "jl_tls_offset", 8);
    build->all_thread_states = private_symbol(build, "jl_all_tls_states").address;
    build->gc_running = private_symbol(build, "jl_gc_running").address;
    build->gc_counters = private_symbol(build, "gc_num").address;
    build->switch_routine = private_symbol(build, "ctx_switch");
    build->scheduler_loop = private_symbol(build, "ijl_task_get_next");
    return true;
}
