#include "runtimes/v8/scripts.h"

#include "base/text.h"
#include "runtimes/v8/strings.h"

#define ANONYMOUS "<anonymous>"
/* From this many on, a scope has one hash table in place of the names of its variables. */
#define MOST_LISTED_NAMES 75
#define BLOCK 4096

struct js_script {
    uint64_t number;
    const char *file;
    struct v8_slot source;
    int64_t first_line;
    /* V8 has no table of lines until it prints a stack, so they are counted here. */
    uint32_t *lines_before; /* each block of the source */
    size_t counted;         /* blocks */
    size_t length;
};

/* A module is named by its URL. */
static const char *path_of(struct v8_heap *heap, const char *name)
{
    if (!starts_with(name, "file:///"))
        return name;
    char *path = arena_strdup(&heap->arena, name + strlen("file://")), *to = path;
    for (const char *from = path; *from && !strchr("?#", *from); from++) {
        bool is_escape = *from == '%' && strspn(from + 1, "0123456789ABCDEFabcdef") >= 2;
        *to++ = (char)(is_escape ? strtol((char[]){from[1], from[2], 0}, NULL, 16) : *from);
        from += is_escape ? 2 : 0;
    }
    *to = '\0';
    return path;
}

static struct js_script *script_at(struct v8_heap *heap, uint64_t address)
{
    struct js_script *script = hash_map_pointer(&heap->scripts, address);
    if (script)
        return script;
    script = arena_alloc(&heap->arena, sizeof(*script));
    hash_map_put(&heap->scripts, address, (uintptr_t)script);
    script->number = heap->scripts.count;
    script->first_line = remote_get_signed(&heap->remote, address, SCRIPT_FIRST_LINE) + 1;
    script->source = v8_slot_of(heap, address, SCRIPT_SOURCE);
    v8_string_read(heap, script->source, 0, 0, NULL, &script->length);
    // One without a source has been collected, and where its name was there may be other text.
    const char *name =
        script->length ? v8_text(heap, v8_slot_of(heap, address, SCRIPT_NAME)) : NULL;
    script->file = name && *name ? path_of(heap, name) : name ? ANONYMOUS : NULL;
    script->lines_before =
        arena_alloc(&heap->arena, (script->length / BLOCK + 1) * sizeof(*script->lines_before));
    return script;
}

/* Adds the line ends among the first `count` characters of a block. */
static bool count_lines(struct v8_heap *heap, const struct js_script *script, size_t block,
                        size_t count, uint32_t *lines)
{
    uint16_t units[BLOCK + 1];
    units[count] = 0;
    size_t length;
    if (!v8_string_read(heap, script->source, block * BLOCK, count + 1, units, &length) ||
        length != script->length)
        return false;
    *lines = script->lines_before[block];
    for (size_t i = 0; i < count; i++)
        *lines += units[i] == '\n' || (units[i] == '\r' && units[i + 1] != '\n') ||
                  units[i] == u'\u2028' || units[i] == u'\u2029';
    return true;
}

static unsigned line_at(struct v8_heap *heap, struct js_script *script, int64_t position)
{
    if (position < 0 || !script->length || (uint64_t)position > script->length)
        return 0;
    size_t block = (size_t)position / BLOCK;
    for (; script->counted < block; script->counted++)
        if (!count_lines(heap, script, script->counted, BLOCK,
                         &script->lines_before[script->counted + 1]))
            return 0;
    uint32_t lines;
    return count_lines(heap, script, block, (size_t)position % BLOCK, &lines)
               ? (unsigned)MAX(script->first_line + lines, 0)
               : 0;
}

/* After a scope's variables come its function's own name, a number, and the inferred name. */
static const char *name_of(struct v8_heap *heap, uint64_t shared)
{
    uint64_t scope = v8_as(heap, v8_member(heap, shared, SHARED_NAME), TYPE_SCOPE);
    if (!scope)
        return NULL;
    uint64_t locals = remote_get(&heap->remote, scope, SCOPE_LOCAL_COUNT);
    uint64_t slot = remote_address(&heap->remote, scope, SCOPE_LOCALS) +
                    (locals + (locals < MOST_LISTED_NAMES ? locals : 1)) * sizeof(uint64_t);
    for (int i = 0; i < 2; i++, slot += 2 * sizeof(uint64_t)) {
        const char *name = v8_text(heap, (struct v8_slot){scope, slot});
        if (!name || *name)
            return name;
    }
    return ANONYMOUS;
}

static uint64_t bytecode_of(struct v8_heap *heap, uint64_t shared)
{
    uint64_t data = v8_member(heap, shared, SHARED_DATA);
    if (v8_as(heap, data, TYPE_CODE))
        data = v8_member(heap, data, CODE_DATA);
    if (v8_as(heap, data, TYPE_INTERPRETER_DATA))
        data = v8_member(heap, data, WRAPPED_OBJECT);
    return v8_as(heap, data, TYPE_BYTECODE);
}

static uint64_t script_of(struct v8_heap *heap, uint64_t shared)
{
    uint64_t script = v8_member(heap, shared, SHARED_SCRIPT);
    if (v8_as(heap, script, TYPE_DEBUG_INFO))
        script = v8_member(heap, script, DEBUG_INFO_SCRIPT);
    return v8_as(heap, script, TYPE_SCRIPT);
}

const struct js_function *js_function_at(struct v8_heap *heap, uint64_t shared)
{
    struct js_function *function = shared ? hash_map_pointer(&heap->functions, shared) : NULL;
    if (function || !v8_as(heap, shared, TYPE_SHARED))
        return function;
    uint64_t script = script_of(heap, shared);
    struct js_function read = {shared, bytecode_of(heap, shared), name_of(heap, shared)};
    if (!read.bytecode || !read.name || !script)
        return NULL;
    read.script = script_at(heap, script);
    read.positions = v8_bytes(heap, v8_member(heap, read.bytecode, BYTECODE_POSITIONS));
    function = arena_alloc(&heap->arena, sizeof(*function));
    *function = read;
    hash_map_put(&heap->functions, shared, (uintptr_t)function);
    return function;
}

struct code_name js_place(struct v8_heap *heap, const struct js_function *function,
                          int64_t position)
{
    // A recursion asks for the same few lines many times.
    uint64_t key = function->script->number << 32 | (uint32_t)position;
    const uint64_t *known = hash_map_find(&heap->lines, key);
    unsigned line = known ? (unsigned)*known : line_at(heap, function->script, position);
    hash_map_put(&heap->lines, key, line);
    return (struct code_name){function->name, function->script->file, line};
}

struct code_name js_uncompiled_place(struct v8_heap *heap, uint64_t shared)
{
    uint64_t script = script_of(heap, shared), data = v8_member(heap, shared, SHARED_DATA);
    if (!script || !data)
        return (struct code_name){0};
    const char *name = v8_text(heap, v8_slot_of(heap, shared, SHARED_NAME));
    if (!name || !*name)
        name = v8_text(heap, v8_slot_of(heap, data, UNCOMPILED_NAME));
    struct js_function function = {.name = name && *name ? name : ANONYMOUS,
                                   script_at(heap, script)};
    return js_place(heap, &function, remote_get_signed(&heap->remote, data, UNCOMPILED_START));
}
