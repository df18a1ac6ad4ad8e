/* .NET: names, lines and unwind rules for its managed code, and its threads. */
#include "base/text.h"
#include "runtimes/dotnet/machine/abi.h"
#include "runtimes/dotnet/method_names.h"
#include "runtimes/dotnet/threads.h"
#include "runtimes/runtime.h"

static struct clr_code find_code(struct dotnet *dotnet, uint64_t address)
{
    if (module_set_find(dotnet->process->modules, address))
        return (struct clr_code){CLR_NOT_MANAGED};
    struct clr_code code = clr_find_code(&dotnet->clr, address);
    /* Helpers such as the write barrier are in the runtime's code memory, but not in its map. */
    const struct mapping *mapping = maps_find(dotnet->process->maps, address);
    if (code.kind == CLR_NOT_MANAGED && mapping && mapping->executable &&
        strcmp(mapping->path, "/memfd:doublemapper") == 0)
        code.kind = CLR_STUB;
    return code;
}

/*
 * To stop a thread for a collection, the runtime swaps a return address for the start of a
 * function of its own, which no call precedes. The contracts do not say where the real one is.
 */
static bool is_hijacked(struct dotnet *dotnet, uint64_t return_address)
{
    struct symbol_match function;
    return module_holds(dotnet->runtime, return_address) &&
           module_function_at(dotnet->runtime, return_address, &function) &&
           function.address == return_address &&
           unwinder_call_before(dotnet->unwinder, return_address).kind == CALL_NONE;
}

static enum step give_up(struct code_source *self, struct memory *stack, struct cursor *cursor)
{
    (void)self, (void)stack, (void)cursor;
    return STEP_LOST;
}

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    struct dotnet *dotnet = CONTAINER_OF(self, struct dotnet, source);
    const struct clr_abi *abi = clr_abi_for(dotnet->process->target->arch);
    if (!abi)
        return false;
    if (!exact_pc && is_hijacked(dotnet, address + 1)) {
        rule->kind = RULE_CUSTOM;
        return true;
    }
    struct clr_code code = find_code(dotnet, address);
    return abi->unwind_rule(dotnet->clr.memory, &code, address, exact_pc, arena, rule);
}

static void warn_of_damage(struct dotnet *dotnet, uint64_t image)
{
    struct process *process = dotnet->process;
    if (!target_is_same_program(process->target))
        return;
    const struct mapping *mapping = maps_find(process->maps, image);
    warnings_add(process->warnings, WARNING_NOTE, "dotnet_metadata_corrupt",
                 "the metadata of %s is corrupt, so some managed frames have no names",
                 mapping && *mapping->path ? mapping->path : "a .NET assembly");
}

static bool name_at(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct dotnet *dotnet = CONTAINER_OF(self, struct dotnet, source);
    struct clr_code code = find_code(dotnet, address);
    if (code.kind != CLR_NOT_MANAGED)
        names->origin = CLR_LABEL;
    if (!code.method)
        return false;
    struct clr_method_name name =
        clr_name_method(&dotnet->clr, &dotnet->assemblies, code.method, names->arena);
    names->assembly = name.assembly;
    if (name.damaged)
        warn_of_damage(dotnet, name.image);
    if (name.function) {
        struct code_name place = {.function = name.function, .plumbing = name.is_stub};
        clr_find_line(dotnet->process, &dotnet->clr, &dotnet->assemblies, &code, address,
                      names->arena, &place);
        vector_push(&names->chain, place);
    }
    return name.function;
}

/* A single-file application has the runtime linked in. */
static bool load(struct binary *binary, struct process *process)
{
    struct module *module = binary->module;
    if (!starts_with(path_basename(module->path), "libcoreclr.so") &&
        !(module->is_executable &&
          (module_find_export(module, "DotNetRuntimeContractDescriptor", NULL) ||
           module_find_export(module, "DotNetRuntimeInfo", NULL))))
        return false;
    AUTO_ERROR struct error *error =
        clr_layout_read(&process->target->memory, module, binary->facts);
    return !error || binary_refuse(binary, "%s", error->message);
}

static void *detect(struct process *process, const struct binaries *binaries)
{
    const struct binary *binary = binaries->list.items;
    if (*binary->refusal) {
        warnings_add(process->warnings, WARNING_INCOMPLETE, "dotnet_unsupported",
                     "this .NET runtime's managed frames can be named only from a perf map, and "
                     "its locks have no holders: %s",
                     binary->refusal);
        return NULL;
    }
    if (!layout_has_feature(binary->facts, FEATURE_THREADS))
        warnings_add(process->warnings, WARNING_INCOMPLETE, "dotnet_unsupported",
                     "this .NET runtime's threads are not known, so they have no names, and their "
                     "locks no holders");
    struct dotnet *dotnet = xmalloc(sizeof(*dotnet));
    *dotnet = (struct dotnet){
        .source = {.rule = rule_at, .step = give_up, .name = name_at},
        .process = process,
        .runtime = binary->module,
        .clr = {binary->facts, &process->target->memory},
    };
    return dotnet;
}

static struct code_source *code(void *state, const struct instant *instant)
{
    struct dotnet *dotnet = state;
    dotnet->unwinder = instant->unwinder;
    return &dotnet->source;
}

static void destroy(void *state)
{
    struct dotnet *dotnet = state;
    clr_assemblies_free(&dotnet->assemblies);
    free(dotnet);
}

static bool is_framework(const struct frame_names *frame)
{
    return string_matches(frame->assembly, LIST("System", "System.*", "Microsoft.*"));
}

/* Shop.Orders belongs with Shop. */
static struct package package_of(const struct frame_names *frame)
{
    const char *name = same_string(frame->origin, CLR_LABEL) ? frame->assembly : NULL;
    return (struct package){name, name ? strcspn(name, ".") : 0};
}

const struct runtime dotnet_runtime = {
    .info = {.labels = LIST(CLR_LABEL, ".NET"),
             .noun = "task",
             .wait_labels = LIST("monitor", "Monitor.Wait", "Lock", AWAIT_KIND),
             .modules =
                 LIST("libcoreclr.so", "libhostfxr.so", "libhostpolicy.so", "libSystem.*.so"),
             .is_library = is_framework,
             .package_of = package_of,
             .is_public = is_framework},
    .load = load,
    .facts_size = sizeof(struct layout),
    .detect = detect,
    .steps = {&clr_thread_reader, .describe = clr_describe_threads, .follows_pointers = true},
    .has_threads = true,
    .code = code,
    .destroy = destroy,
};
