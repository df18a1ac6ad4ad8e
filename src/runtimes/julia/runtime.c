#include "runtimes/julia/runtime.h"

#include "base/clock.h"
#include "base/text.h"

#define TASK "_jl_task_t"
#define PTLS "_jl_tls_states_t"
#define LIVE_TASKS(member)                                                                         \
    "heap.live_tasks." member "|gc_tls.heap.live_tasks." member                                    \
    "|gc_tls_common.heap.live_tasks." member
#define MAX_RECORD_SIZE (64 * KIB)

/* The releases that have a column below, by how the name of libjulia-internal goes on. */
static const char *const tabled_releases[] = {".so.1.10", ".so.1.12"};

/* Each member's name in the DWARF, and its place on x86-64 for builds that have none. */
static const struct {
    struct layout_query query;
    struct layout_member tabled[ARRAY_SIZE(tabled_releases)];
} known_members[JULIA_MEMBER_COUNT] = {
    [TASK_WHOLE] = {{TASK, ""}, {{0, 376}, {0, 224}}},
    [TASK_QUEUE] = {{TASK, "queue"}, {{8, 8}, {8, 8}}},
    [TASK_START] = {{TASK, "start"}, {{48, 8}, {48, 8}}},
    [TASK_STATE] = {{TASK, "_state"}, {{96, 1}, {56, 1}}},
    [TASK_STICKY] = {{TASK, "sticky"}, {{97, 1}, {57, 1}}},
    [TASK_TID] = {{TASK, "tid"}, {{102, 2}, {144, 2}}},
    [TASK_GCSTACK] = {{TASK, "gcstack"}, {{112, 8}, {152, 8}}},
    [TASK_PTLS] = {{TASK, "ptls"}, {{128, 8}, {168, 8}}},
    [TASK_CONTEXT] = {{TASK, "ctx.ctx"}, {{152, 200}, {192, 8}}},
    [TASK_STKBUF] = {{TASK, "stkbuf|ctx.stkbuf"}, {{352, 8}, {200, 8}}},
    [TASK_BUFSZ] = {{TASK, "bufsz|ctx.bufsz"}, {{360, 8}, {208, 8}}},
    [TASK_COPY_STACK] = {{TASK, "copy_stack|ctx.copy_stack"}, {{368, 4, 0, 31}, {216, 4, 0, 31}}},
    [TASK_STARTED] = {{TASK, "started|ctx.started"}, {{371, 1, 7, 1}, {219, 1, 7, 1}}},
    [PTLS_TID] = {{PTLS, "tid"}, {{0, 2}, {0, 2}}},
    [PTLS_CURRENT_TASK] = {{PTLS, "current_task"}, {{2992, 8}, {3912, 8}}},
    [PTLS_PREVIOUS_TASK] = {{PTLS, "previous_task"}, {{3008, 8}, {3928, 8}}},
    [PTLS_ROOT_TASK] = {{PTLS, "root_task"}, {{3016, 8}, {3936, 8}}},
    [PTLS_STACKBASE] = {{PTLS, "stackbase"}, {{3032, 8}, {3952, 8}}},
    [PTLS_STACKSIZE] = {{PTLS, "stacksize"}, {{3040, 8}, {3960, 8}}},
    [PTLS_SYSTEM_ID] = {{PTLS, "system_id"}, {{3296, 8}, {4024, 8}}},
    [PTLS_LIVE_COUNT] = {{PTLS, LIVE_TASKS("len")}, {{104, 4}, {2624, 8}}},
    [PTLS_LIVE_ITEMS] = {{PTLS, LIVE_TASKS("items")}, {{112, 8}, {2640, 8}}},
    [DATATYPE_NAME] = {{"jl_datatype_t", "name"}, {{0, 8}, {0, 8}}},
    [DATATYPE_LAYOUT] = {{"jl_datatype_t", "layout"}, {{40, 8}, {40, 8}}},
    [TYPENAME_NAME] = {{"jl_typename_t", "name"}, {{0, 8}, {0, 8}}},
    [TYPENAME_FIELD_NAMES] = {{"jl_typename_t", "names"}, {{16, 8}, {24, 8}}},
    [LAYOUT_WHOLE] = {{"jl_datatype_layout_t", ""}, {{0, 20}, {0, 20}}},
    [LAYOUT_FIELD_COUNT] = {{"jl_datatype_layout_t", "nfields"}, {{4, 4}, {4, 4}}},
    [LAYOUT_DESCRIPTOR_KIND] = {{"jl_datatype_layout_t", "fielddesc_type|flags.fielddesc_type"},
                                {{18, 1, 1, 2}, {18, 1, 1, 2}}},
    [SYMBOL_WHOLE] = {{"jl_sym_t", ""}, {{0, 24}, {0, 24}}},
    [PTLS_PAGES] = {{PTLS, "page_metadata_allocd|gc_tls.page_metadata_allocd"},
                    {{3560, 8}, {1560, 8}}},
    [PTLS_POOLS] = {{PTLS, "heap.norm_pools|gc_tls.heap.norm_pools"}, {{728, 1176}, {336, 1224}}},
    [POOL_WHOLE] = {{"jl_gc_pool_t", ""}, {{0, 24}, {0, 24}}},
    [POOL_NEWPAGES] = {{"jl_gc_pool_t", "newpages"}, {{8, 8}, {8, 8}}},
    [POOL_CELL_SIZE] = {{"jl_gc_pool_t", "osize"}, {{16, 2}, {16, 2}}},
    [PAGE_WHOLE] = {{"jl_gc_pagemeta_t", ""}, {{0, 40}, {0, 40}}},
    [PAGE_NEXT] = {{"jl_gc_pagemeta_t", "next"}, {{0, 8}, {0, 8}}},
    [PAGE_CELL_SIZE] = {{"jl_gc_pagemeta_t", "osize"}, {{18, 2}, {18, 2}}},
    [PAGE_DATA] = {{"jl_gc_pagemeta_t", "data"}, {{32, 8}, {32, 8}}},
    [GC_COLLECTIONS] = {{"jl_gc_num_t", "pause"}, {{88, 4}, {88, 4}}},
    [MODULE_BINDINGS] = {{"jl_module_t", "bindings"}, {{16, 8}, {16, 8}}},
    [INTERPRETER_WHOLE] = {{"interpreter_state", ""}, {{0, 56}, {0, 64}}},
    [INTERPRETER_CODE] = {{"interpreter_state", "src"}, {{0, 8}, {0, 8}}},
    [INTERPRETER_INSTANCE] = {{"interpreter_state", "mi"}, {{8, 8}, {8, 8}}},
    [INTERPRETER_IP] = {{"interpreter_state", "ip"}, {{40, 8}, {48, 8}}},
};

uint64_t julia_read(const struct julia_runtime *runtime, enum julia_member member,
                    struct memory *memory, uint64_t record)
{
    struct layout_member place = runtime->members[member];
    uint8_t bytes[sizeof(uint64_t)];
    struct span span = {.size = MIN(place.size, sizeof(bytes)), .bytes = bytes};
    if (!record || !memory_read(memory, record + place.offset, bytes, span.size))
        return 0;
    place.offset = 0;
    return layout_value(place, span);
}

void julia_warn_unknown_layout(const struct julia_runtime *runtime, struct warnings *warnings,
                               const char *why)
{
    warnings_add(warnings, WARNING_INCOMPLETE, "julia_unknown_layout",
                 "Julia's tasks are not listed, since the layout of %s is unknown: %s",
                 runtime->internal->path, why);
}

static bool members_from_dwarf(struct julia_runtime *runtime)
{
    struct layout_query queries[JULIA_MEMBER_COUNT];
    for (size_t i = 0; i < JULIA_MEMBER_COUNT; i++)
        queries[i] = known_members[i].query;
    if (!layout_find(runtime->internal, queries, JULIA_MEMBER_COUNT, runtime->members))
        return false;
    for (size_t i = 0; i < JULIA_MEMBER_COUNT; i++) {
        struct layout_member member = runtime->members[i];
        if (member.offset + member.size > MAX_RECORD_SIZE ||
            (i < FIRST_OPTIONAL_MEMBER && member.size == 0))
            return false;
    }
    return true;
}

static bool members_from_table(struct julia_runtime *runtime)
{
    for (size_t release = 0; release < ARRAY_SIZE(tabled_releases); release++) {
        const char *suffix = tabled_releases[release];
        const char *found = strstr(path_basename(runtime->internal->path), suffix);
        if (!found || (found[strlen(suffix)] != '.' && found[strlen(suffix)] != '\0'))
            continue;
        for (size_t i = 0; i < JULIA_MEMBER_COUNT; i++)
            runtime->members[i] = known_members[i].tabled[release];
        return true;
    }
    return false;
}

/* The loader, libjulia, has most of the public variables. System images have copies of some. */
static uint64_t public_variable(const struct julia_runtime *runtime,
                                const struct runtime_context *context, const char *name)
{
    struct module *loader = module_set_named(context->modules, "libjulia.so");
    if (!loader)
        loader = module_set_named(context->modules, "libjulia-debug.so");
    struct symbol_match match;
    bool found = (loader && module_find_export(loader, name, &match)) ||
                 module_find_export(runtime->internal, name, &match);
    return found ? match.address : 0;
}

static uint64_t public_value(const struct julia_runtime *runtime,
                             const struct runtime_context *context, const char *name, size_t size)
{
    uint64_t value = 0, address = public_variable(runtime, context, name);
    return address && memory_read(&context->target->memory, address, &value, size) ? value : 0;
}

static struct symbol_match private_symbol(const struct julia_runtime *runtime, const char *name)
{
    struct symbol_match match;
    return module_find_symbol(runtime->internal, name, &match) ? match : (struct symbol_match){0};
}

static void find_task_tag(struct julia_runtime *runtime, const struct runtime_context *context)
{
    // The table is indexed by the tag as a byte offset, so every other word is unused.
    uint64_t table[JULIA_SMALL_TAGS][2] = {{0}};
    uint64_t address = public_variable(runtime, context, "jl_small_typeof");
    uint64_t task_type = public_value(runtime, context, "jl_task_type", 8);
    runtime->task_tag = task_type;
    if (!task_type || !memory_read(&context->target->memory, address, table, sizeof(table)))
        return;
    for (size_t i = 0; i < JULIA_SMALL_TAGS; i++) {
        runtime->small_types[i] = table[i][0];
        if (table[i][0] == task_type)
            runtime->task_tag = i * JULIA_TAG_STEP;
    }
}

static const char *find_members(struct julia_runtime *runtime,
                                const struct runtime_context *context)
{
    if (context->target->arch->elf_machine != EM_X86_64)
        return "only x86-64 is supported";
    if (!members_from_dwarf(runtime) && !members_from_table(runtime))
        return "it has no DWARF that describes them, and is not of release 1.10 or 1.12";
    if (public_value(runtime, context, "jl_task_gcstack_offset", 4) !=
            runtime->members[TASK_GCSTACK].offset ||
        public_value(runtime, context, "jl_task_ptls_offset", 4) !=
            runtime->members[TASK_PTLS].offset)
        return "the offsets that the runtime publishes are not the expected ones";
    return NULL;
}

/* Until the runtime has loaded Base, its types are half made and no program has run. */
static bool is_starting(const struct julia_runtime *runtime, const struct runtime_context *context)
{
    uint64_t base, address = public_variable(runtime, context, "jl_base_module");
    return address && memory_read_u64(&context->target->memory, address, &base) && !base;
}

bool julia_runtime_read(struct julia_runtime *runtime, struct runtime_context *context)
{
    if (is_starting(runtime, context))
        return false;
    find_task_tag(runtime, context);
    runtime->thread_count = public_variable(runtime, context, "jl_n_threads");
    const char *problem = runtime->task_tag && runtime->thread_count
                              ? find_members(runtime, context)
                              : "it does not export jl_task_type and jl_n_threads";
    // Past the deadline the modules answer nothing, which says nothing about the build.
    if (problem && deadline_passed(context->deadline))
        warnings_add(context->warnings, WARNING_INCOMPLETE, "julia_tasks_missing",
                     "time ran out before Julia's tasks were found; raise --timeout");
    else if (problem)
        julia_warn_unknown_layout(runtime, context->warnings, problem);
    if (problem)
        return false;
    runtime->nothing = public_value(runtime, context, "jl_nothing", 8);
    runtime->base_module = public_value(runtime, context, "jl_base_module", 8);
    runtime->tls_offset = public_value(runtime, context, "jl_tls_offset", 8);
    runtime->all_thread_states = private_symbol(runtime, "jl_all_tls_states").address;
    runtime->gc_running = private_symbol(runtime, "jl_gc_running").address;
    runtime->gc_counters = private_symbol(runtime, "gc_num").address;
    runtime->switch_routine = private_symbol(runtime, "ctx_switch");
    runtime->scheduler_loop = private_symbol(runtime, "ijl_task_get_next");
    return true;
}
