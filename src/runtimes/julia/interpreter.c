/*
 * Each task keeps a chain of records of GC roots on its stack. The interpreter's have a flag, and
 * just below them are a frame pointer and the interpreter's state: the code, and a place in it.
 */
#include "runtimes/julia/interpreter.h"

#define WORD sizeof(uint64_t)
#define INTERPRETER_FLAG 2
#define MAX_NAMES 32
#define TOP_LEVEL "top-level scope"

/* Innermost first. Expanded macros count as inlined calls. */
struct names {
    struct code_name list[MAX_NAMES];
    size_t count;
    size_t steps;
};

struct statement_place {
    int64_t line;
    uint64_t edge; /* counting from 1: the debug information of what is inlined here */
    uint64_t edge_statement;
};

/* The name or file of a Method or MethodInstance. A Symbol stands for either. */
static const char *definition_text(struct julia_values *values, uint64_t definition,
                                   const char *field)
{
    if (julia_is(values, definition, "MethodInstance"))
        definition = julia_field(values, definition, "def");
    if (julia_is(values, definition, "Method"))
        definition = julia_field(values, definition, field);
    return julia_symbol_text(values, definition);
}

static const char *definition_name(struct julia_values *values, uint64_t definition)
{
    return definition_text(values, definition, "name");
}

static void add_name(struct names *names, const char *function, const char *file, int64_t line)
{
    if (names->count < MAX_NAMES)
        names->list[names->count++] = (struct code_name){function, file, MAX(line, 0)};
}

/* Up to 1.10: each statement has an index into a table of LineInfoNodes. */
static void names_from_line_table(struct julia_values *values, uint64_t code, uint64_t ip,
                                  const char *function, struct names *names)
{
    uint64_t table = julia_field(values, code, "linetable");
    uint64_t index = julia_element(values, julia_field(values, code, "codelocs"), ip, 4);
    while (index && names->count < MAX_NAMES) {
        uint64_t node = julia_element(values, table, index - 1, WORD);
        if (!julia_is(values, node, "LineInfoNode"))
            return;
        index = julia_field(values, node, "inlined_at");
        add_name(names,
                 index ? definition_name(values, julia_field(values, node, "method")) : function,
                 julia_symbol_text(values, julia_field(values, node, "file")),
                 (int32_t)julia_field(values, node, "line"));
    }
}

static size_t bytes_for(int32_t largest)
{
    return largest < UINT8_MAX ? 1 : largest < UINT16_MAX ? 2 : 4;
}

/*
 * A String: the lowest line and the largest line and edge numbers, the line of the definition, and
 * then three numbers for each statement, all as narrow as those limits allow.
 */
static bool unpack_place(struct julia_values *values, uint64_t string, uint64_t statement,
                         struct statement_place *place)
{
    int32_t header[3];
    uint8_t bytes[3 * sizeof(int32_t)];
    if (statement == 0 || statement > INT32_MAX || !julia_is(values, string, "String") ||
        !memory_read(&values->cache.memory, string + WORD, header, sizeof(header)))
        return false;
    size_t line_size = bytes_for(header[1]), edge_size = header[2] ? bytes_for(header[2]) : 0;
    struct span packed = {.size = line_size + 2 * edge_size, .bytes = bytes};
    uint64_t offset = sizeof(header) + line_size + (statement - 1) * packed.size;
    if (offset + packed.size > julia_word(values, string) ||
        !memory_read(&values->cache.memory, string + WORD + offset, bytes, packed.size))
        return false;
    int64_t line = (int64_t)place_value((struct field_place){0, line_size}, packed);
    *place = (struct statement_place){
        line ? line + header[0] - 1 : 0,
        place_value((struct field_place){line_size, edge_size}, packed),
        place_value((struct field_place){line_size + edge_size, edge_size}, packed),
    };
    return true;
}

/* From 1.12: a DebugInfo, whose lines may in turn be the statements of another. */
static void names_from_debug_info(struct julia_values *values, uint64_t info, uint64_t statement,
                                  const char *function, struct names *names)
{
    struct statement_place place;
    if (++names->steps > MAX_NAMES ||
        !unpack_place(values, julia_field(values, info, "codelocs"), statement, &place))
        return;
    uint64_t definition = julia_field(values, info, "def");
    if (!julia_is(values, definition, "Symbol") && definition_name(values, definition))
        function = definition_name(values, definition);
    if (place.edge)
        names_from_debug_info(
            values,
            julia_simple_element(values, julia_field(values, info, "edges"), place.edge - 1),
            place.edge_statement, "macro expansion", names);
    uint64_t outer = julia_field(values, info, "linetable");
    if (julia_is(values, outer, "DebugInfo"))
        names_from_debug_info(values, outer, place.line, function, names);
    else
        add_name(names, function, definition_text(values, definition, "file"), place.line);
}

/*
 * The code is read after the release, and may have been collected by then. It cannot have been
 * while the state still refers to it, which is checked last.
 */
static bool still_in_use(struct julia_values *values, const struct julia_task *task, uint64_t state,
                         uint64_t code)
{
    state = julia_stored_address(values->build, task, state);
    return julia_read(values->build, INTERPRETER_CODE, values->live, state) == code;
}

static void name_state(struct julia_values *values, const struct julia_task *task,
                       struct memory *stack, uint64_t state, struct names *names)
{
    const struct julia_build *build = values->build;
    uint64_t code = julia_read(build, INTERPRETER_CODE, stack, state);
    uint64_t instance = julia_read(build, INTERPRETER_INSTANCE, stack, state);
    uint64_t ip = julia_read(build, INTERPRETER_IP, stack, state);
    if (!julia_is(values, code, "CodeInfo"))
        return;
    const char *function = instance ? definition_name(values, instance) : TOP_LEVEL;
    uint64_t info = julia_field(values, code, "debuginfo");
    if (info)
        names_from_debug_info(values, info, ip + 1, function, names);
    else
        names_from_line_table(values, code, ip, function, names);
    if (!still_in_use(values, task, state, code))
        names->count = 0;
}

void julia_interpreted_frames(struct julia_values *values, const struct julia_task *task,
                              struct memory *stack, struct julia_frames *frames)
{
    const struct layout *layout = &values->build->layout;
    uint64_t roots = julia_get(values->build, TASK_GCSTACK, task->record), chain[2], frame_pointer;
    uint64_t milestone = 0; /* Brent's test for a loop */
    frames->list.count = 0;
    for (size_t step = 1; layout_has_feature(layout, JULIA_INTERPRETER) && roots != milestone &&
                          roots && memory_read(stack, roots, chain, sizeof(chain));
         step++, roots = chain[1]) {
        milestone = powerof2(step) ? roots : milestone;
        if (!(chain[0] & INTERPRETER_FLAG) ||
            !memory_read_u64(stack, roots - WORD, &frame_pointer) || !frame_pointer)
            continue;
        struct names names = {0};
        name_state(values, task, stack, roots - WORD - layout->at[INTERPRETER_WHOLE].size, &names);
        for (size_t i = 0; i < names.count; i++)
            vector_push(&frames->list, (struct script_frame){{names.list[i], "julia"}, roots});
    }
}
