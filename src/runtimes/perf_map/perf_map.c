/* The last resort for code in no module: its runtime's name, and its own from a perf map. */
#include "runtimes/perf_map/jit_runtimes.h"
#include "runtimes/perf_map/map_file.h"
#include "runtimes/perf_map/map_index.h"
#include "runtimes/runtime.h"

/* Nothing is looked up or read until a frame needs it. */
struct perf_map {
    struct code_source source;
    struct process *process;
    bool runtime_sought;
    const struct jit_runtime *runtime;
    bool map_sought;
    struct text text;
    struct map_index index;
};

static bool is_generated_code(const struct perf_map *map, uint64_t address)
{
    return !module_set_find(map->process->modules, address) &&
           maps_is_code(map->process->maps, address);
}

static const struct jit_runtime *runtime_of(struct perf_map *map)
{
    if (!map->runtime_sought)
        map->runtime = jit_runtime_find(map->process->modules);
    map->runtime_sought = true;
    return map->runtime;
}

static const struct map_index *index_of(struct perf_map *map)
{
    if (!map->map_sought && map_file_read(map->process->target, &map->text, map->process->warnings))
        map_index_build(&map->index, text_string(&map->text), map->text.length);
    map->map_sought = true;
    return &map->index;
}

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    (void)exact_pc, (void)arena;
    struct perf_map *map = CONTAINER_OF(self, struct perf_map, source);
    const struct jit_runtime *runtime = is_generated_code(map, address) ? runtime_of(map) : NULL;
    if (!runtime || !runtime->keeps_frame_pointers)
        return false;
    *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
    return true;
}

static void suggest_remedy(const struct perf_map *map, const struct jit_runtime *runtime)
{
    warnings_add(map->process->warnings, WARNING_NOTE, "jit_names_missing",
                 "some %s frames are in no perf map: for names, %s%s", runtime->name,
                 runtime->remedy,
                 map->process->target->core ? " (perf maps are not read for a core file)" : "");
}

static bool name_at(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct perf_map *map = CONTAINER_OF(self, struct perf_map, source);
    if (!is_generated_code(map, address))
        return false;
    /* A source that knows the code has given its own reason for having no name. */
    const struct jit_runtime *runtime = names->origin ? NULL : runtime_of(map);
    if (runtime)
        names->origin = runtime->name;
    const char *function = map_index_find(index_of(map), address, names->arena);
    if (function)
        vector_push(&names->chain, (struct code_name){.function = function});
    return function;
}

/* After the runtimes have had their say. V8's interpreter gives all functions its own name. */
static void refine(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct perf_map *map = CONTAINER_OF(self, struct perf_map, source);
    bool is_nameless = map->runtime && names->origin == map->runtime->name &&
                       !(names->chain.count && names->chain.items->function) &&
                       is_generated_code(map, address);
    if (is_nameless ||
        (same_string(names->symbol, "Builtins_InterpreterEntryTrampoline") && runtime_of(map)))
        suggest_remedy(map, map->runtime);
}

static void *detect(struct process *process, const struct binaries *binaries UNUSED)
{
    struct perf_map *map = xmalloc(sizeof(*map));
    *map = (struct perf_map){.source = {.rule = rule_at, .name = name_at, .refine = refine},
                             .process = process};
    return map;
}

static struct code_source *code(void *state, UNUSED const struct instant *instant)
{
    return &((struct perf_map *)state)->source;
}

static void destroy(void *state)
{
    struct perf_map *map = state;
    map_index_free(&map->index);
    text_free(&map->text);
    free(map);
}

const struct runtime perf_map_runtime = {
    .detect = detect,
    .code = code,
    .destroy = destroy,
};
