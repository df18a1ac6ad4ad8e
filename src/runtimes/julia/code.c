#include "runtimes/julia/code.h"

#include "base/clock.h"
#include "base/text.h"
#include "modules/inflate.h"
#include "remote/dwarf_layout.h"
#include "remote/settled.h"
#include "runtimes/julia/build.h"

#include <ctype.h>

#define REGISTRY_SYMBOL "_ZL13DebugRegistry"
#define MAP_ROOT 16
#define MAX_TREE_DEPTH 64

/* The registry starts with a libstdc++ map, in descending order, from code to its object. */
struct object_node {
    uint64_t color;
    uint64_t parent;
    uint64_t left;
    uint64_t right;
    uint64_t start;
    uint64_t object;
    uint64_t size;
};

/* What the runtime runs between one Julia function and the next, without "jl_" or "ijl_". */
static const char *const dispatch_functions[] = {
    "apply",
    "apply_generic",
    "invoke",
    "_jl_invoke",
    "do_apply",
    "f__apply_iterate",
    "f__call_latest",
    "f__call_in_world",
    "f_invokelatest",
    "f_invoke_in_world",
    "f_invoke",
    "fptr_args",
    "fptr_sparam",
    "fptr_interpret_call",
    "fptr_wait_for_compiled",
    "invoke_oneshot",
    "do_call",
    "do_invoke",
    "eval_value",
    "eval_stmt_value",
    "eval_body",
    "interpret_toplevel_thunk",
    "toplevel_eval",
    "toplevel_eval_flex",
    "toplevel_eval_in",
    "start_task",
    "switch",
    "ctx_switch",
    "swap_fiber",
    "start_fiber_swap",
    "restore_stack2",
    NULL,
};

/* How the symbols of Julia functions start, and those of the adapters between conventions. */
static const char *const function_prefixes[] = {"julia_", "japi1_", "japi3_", NULL};
static const char *const adapter_prefixes[] = {"jfptr_", "jlplt_",     "jlcapi_", "jsysw_",
                                               "j_",     "tojlinvoke", NULL};

/* What an image's symbols have for the characters that an assembler would refuse. */
static const struct {
    const char *code;
    char character;
} escapes[] = {
    {"NOT.", '!'}, {"YY.", '#'},  {"REM.", '%'}, {"AND.", '&'}, {"MUL.", '*'},
    {"SUM.", '+'}, {"SUB.", '-'}, {"DOT.", '.'}, {"DIV.", '/'}, {"COL.", ':'},
    {"LT.", '<'},  {"EQ.", '='},  {"GT.", '>'},  {"AT.", '@'},  {"POW.", '^'},
};

static struct julia_code *code_of(struct code_source *source)
{
    return CONTAINER_OF(source, struct julia_code, objects.source);
}

static struct memory *live_memory(const struct julia_code *code)
{
    return &code->objects.process->target->memory;
}

/* Before 1.10 it is a member of the compiler's engine, in a place that only DWARF tells. */
static uint64_t registry_in_engine(struct julia_code *code)
{
    static const struct field member = {"JuliaOJIT", "DebugRegistry"};
    struct layout layout;
    struct symbol_match match;
    uint64_t engine;
    return module_find_symbol(code->codegen, "jl_ExecutionEngine", &match) &&
                   memory_read_u64(live_memory(code), match.address, &engine) &&
                   layout_from_dwarf(&layout, &member, 1, code->codegen)
               ? engine + layout.at[0].offset
               : 0;
}

static uint64_t find_registry(struct julia_code *code)
{
    if (code->registry_sought || !code->codegen)
        return code->registry;
    code->registry_sought = true;
    struct symbol_match match;
    struct process *process = code->objects.process;
    if (module_find_symbol(code->codegen, REGISTRY_SYMBOL, &match)) {
        if (!memory_read_u64(live_memory(code), match.address, &code->registry))
            code->registry = 0;
    } else if (!(code->registry = registry_in_engine(code)) &&
               !deadline_passed(process->deadline)) {
        warnings_add(process->warnings, WARNING_NOTE, "julia_names_missing",
                     "%s lacks a symbol table or debug information, so functions compiled at run "
                     "time have names only "
                     "if Julia is started with ENABLE_GDBLISTENER=1",
                     code->codegen->path);
    }
    return code->registry;
}

static uint64_t search_tree(struct julia_code *code, uint64_t address)
{
    uint64_t at;
    struct object_node node;
    if (!memory_read_u64(live_memory(code), code->registry + MAP_ROOT, &at))
        return 0;
    for (int depth = 0; at && depth < MAX_TREE_DEPTH; depth++) {
        if (!memory_read(live_memory(code), at, &node, sizeof(node)))
            return 0;
        if (address - node.start < node.size)
            return at;
        at = node.start <= address ? node.left : node.right;
    }
    return 0;
}

struct object_reading {
    struct julia_code *code;
    uint64_t address, node;
    uint8_t *image;
    size_t size;
};

/* Julia never unloads code, so an entry stays true. An insertion can make one search go astray. */
static uint64_t read_node(void *context, size_t item UNUSED)
{
    struct object_reading *reading = context;
    reading->node = search_tree(reading->code, reading->address);
    return reading->node ? READING_FINAL : reading_of(0);
}

static uint64_t find_object(struct jit_objects *objects, uint64_t address)
{
    struct object_reading reading = {code_of(&objects->source), address};
    if (find_registry(reading.code))
        read_settled((struct settling){read_node, &reading, 1});
    return reading.node;
}

static uint8_t *read_compressed(struct memory *memory, uint64_t start, size_t size,
                                size_t full_size)
{
    AUTO_FREE(uint8_t) compressed = jit_object_read(memory, start, size);
    if (!compressed || full_size > MIN(MAX_JIT_OBJECT_SIZE, inflate_limit(size)))
        return NULL;
    uint8_t *image = xmalloc(full_size);
    if (inflate_exactly(COMPRESSION_ZLIB, (struct span){start, size, compressed}, image, full_size))
        return image;
    free(image);
    return NULL;
}

static bool starts_elf(struct memory *memory, uint64_t address)
{
    char magic[SELFMAG];
    return memory_read(memory, address, magic, SELFMAG) && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/*
 * Up to 1.11 the object is LLVM's ObjectFile, with a buffer and its size as words 2 and 3. Then it
 * is a vector of bytes followed by their uncompressed size, or by 0 once a backtrace has used them.
 */
static uint8_t *read_stored_object(struct memory *memory, const uint64_t words[4], size_t *size)
{
    if (starts_elf(memory, words[2])) {
        *size = words[3];
        return jit_object_read(memory, words[2], *size);
    }
    *size = words[3] ? words[3] : words[1];
    return words[3] ? read_compressed(memory, words[0], words[1], *size)
                    : jit_object_read(memory, words[0], *size);
}

static uint64_t read_image(void *context, size_t item UNUSED)
{
    struct object_reading *reading = context;
    struct memory *memory = live_memory(reading->code);
    struct object_node node;
    uint64_t before[4], after[4];
    if (!memory_read(memory, reading->node, &node, sizeof(node)) ||
        !memory_read(memory, node.object, before, sizeof(before)))
        return READING_FINAL;
    reading->image = read_stored_object(memory, before, &reading->size);
    if (reading->image && memory_read(memory, node.object, after, sizeof(after)) &&
        memcmp(before, after, sizeof(before)) == 0)
        return READING_FINAL;
    free(reading->image);
    reading->image = NULL;
    return READING_TORN;
}

static uint8_t *read_object(struct jit_objects *objects, uint64_t key, size_t *size)
{
    struct object_reading reading = {code_of(&objects->source), .node = key};
    read_settled((struct settling){read_image, &reading, 1});
    *size = reading.size;
    return reading.image;
}

static bool find_rule(struct code_source *source, uint64_t address, bool exact_pc,
                      struct arena *arena, struct unwind_rule *rule)
{
    struct julia_code *code = code_of(source);
    if (symbol_holds(code->task_entry, address)) {
        *rule = (struct unwind_rule){.kind = RULE_OUTERMOST};
        return true;
    }
    return jit_objects_rule(source, address, exact_pc, arena, rule);
}

static const char *after_prefix(const char *string, const char *const *prefixes)
{
    for (; string && *prefixes; prefixes++)
        if (starts_with(string, *prefixes))
            return string + strlen(*prefixes);
    return NULL;
}

/* "putNOT._1234.1" is put!. NULL if it has no such serial number. */
static const char *name_from_symbol(struct arena *arena, const char *stem)
{
    const char *end = NULL;
    for (const char *at = stem; (at = strchr(at, '_')); at++)
        if (isdigit((unsigned char)at[1]))
            end = at;
    if (!end || end == stem)
        return NULL;
    char *name = arena_alloc(arena, end - stem + 1), *next = name;
    while (stem < end) {
        size_t i = 0;
        while (i < ARRAY_SIZE(escapes) && !starts_with(stem, escapes[i].code))
            i++;
        *next++ = i < ARRAY_SIZE(escapes) ? escapes[i].character : *stem;
        stem += i < ARRAY_SIZE(escapes) ? strlen(escapes[i].code) : 1;
    }
    return name;
}

static void tidy_julia_names(struct code_names *names)
{
    VECTOR_EACH (name, &names->chain)
        if (name->function && ends_with(name->function, ";"))
            name->function =
                arena_strndup(names->arena, name->function, strlen(name->function) - 1);

    struct code_name *outermost = vector_last(&names->chain);
    const char *stem = after_prefix(names->symbol, function_prefixes);
    if (stem && same_string(outermost->function, names->symbol)) {
        const char *name = name_from_symbol(names->arena, stem);
        outermost->function = name ? name : outermost->function;
    }
    outermost->plumbing = after_prefix(names->symbol, adapter_prefixes) != NULL;
}

static void mark_dispatch(struct code_names *names)
{
    static const char *const prefixes[] = {"jl_", "ijl_", NULL};
    VECTOR_EACH (name, &names->chain) {
        const char *stem = after_prefix(name->function, prefixes);
        name->plumbing = string_in(stem ? stem : name->function, dispatch_functions);
    }
}

static bool is_image(struct julia_code *code, struct module *module)
{
    struct symbol_match match;
    if (!hash_map_find(&code->is_image, (uintptr_t)module))
        hash_map_put(&code->is_image, (uintptr_t)module,
                     module_find_export(module, "jl_image_pointers", &match) ||
                         module_find_export(module, "jl_sysimg_fvars_base", &match));
    return *hash_map_find(&code->is_image, (uintptr_t)module);
}

static void refine(struct code_source *source, uint64_t address, struct code_names *names)
{
    struct julia_code *code = code_of(source);
    struct module *module = module_set_find(code->objects.process->modules, address);
    if (names->chain.count == 0)
        return;
    if (module == code->internal)
        mark_dispatch(names);
    else if (!module || is_image(code, module))
        tidy_julia_names(names);
}

void julia_code_init(struct julia_code *code, struct module *internal, struct process *process)
{
    *code = (struct julia_code){
        .objects = {.source = {.rule = find_rule, .name = jit_objects_name, .refine = refine},
                    .process = process,
                    .origin = "julia",
                    .find = find_object,
                    .read = read_object},
        .internal = internal,
        .codegen = module_set_named(process->modules, "libjulia-codegen"),
    };
    if (!module_find_symbol(internal, "start_task", &code->task_entry))
        code->task_entry = (struct symbol_match){0};
}

void julia_code_free(struct julia_code *code)
{
    jit_objects_free(&code->objects);
    hash_map_free(&code->is_image);
}
