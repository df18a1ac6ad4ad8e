#include "runtimes/python/code.h"

#include "runtimes/python/library.h"

#define MAX_SLOTS 65536
#define UNIT 2 /* the size of an instruction */
#define VARINT_BITS 6
#define VARINT_MORE (1U << VARINT_BITS)

static const enum py_field variable_tuples[] = {CODE_VARIABLES, CODE_CELL_VARIABLES,
                                                CODE_FREE_VARIABLES};

static bool read_code(struct py_heap *heap, uint64_t address, struct py_code *code)
{
    if (!py_is(heap, address, "code"))
        return false;
    *code = (struct py_code){
        .address = address,
        .name = py_string(heap, py_get(heap, address, CODE_NAME)),
        .file = py_string(heap, py_get(heap, address, CODE_FILE)),
        .first_line = (unsigned)py_get(heap, address, CODE_FIRST_LINE),
        .size = py_has(heap, CODE_BYTECODE)
                    ? py_get(heap, address, OBJECT_SIZE) * UNIT
                    : REMOTE_CHAIN(&heap->remote, address, CODE_BYTES_OBJECT, OBJECT_SIZE),
        .first_traceable = py_get(heap, address, CODE_FIRST_TRACEABLE) * UNIT,
        .lines = py_bytes(heap, py_get(heap, address, CODE_LINES)),
        .handlers = py_bytes(heap, py_get(heap, address, CODE_HANDLERS)),
    };
    for (size_t i = 0; i < ARRAY_SIZE(variable_tuples); i++)
        code->variable_count += py_length(heap, py_get(heap, address, variable_tuples[i]));
    code->slot_count = code->variable_count + py_get(heap, address, CODE_STACK_SIZE);
    code->identity = hash_string(hash_string(code->first_line, code->name), code->file);
    for (size_t i = 0; i < code->lines.size; i++)
        code->identity = hash_mix(code->identity, code->lines.bytes[i]);
    code->library_file = py_library_file(code->file);
    // An empty table of lines is sound, but an unreadable one would give the first line.
    return code->name && code->file && code->variable_count <= MAX_SLOTS &&
           code->slot_count <= MAX_SLOTS &&
           py_is(heap, py_get(heap, address, CODE_LINES), "bytes") &&
           code->lines.size == REMOTE_CHAIN(&heap->remote, address, CODE_LINES, OBJECT_SIZE);
}

struct py_code *py_code_at(struct py_heap *heap, uint64_t address)
{
    struct py_code *known = hash_map_pointer(&heap->codes, address), code;
    if (!known && read_code(heap, address, &code)) {
        known = arena_copy(&heap->arena, &code, sizeof(code));
        hash_map_put(&heap->codes, address, (uintptr_t)known);
    }
    return known;
}

const char *py_code_variable(struct py_heap *heap, const struct py_code *code, size_t slot)
{
    for (size_t i = 0; i < ARRAY_SIZE(variable_tuples); i++) {
        uint64_t names = py_get(heap, code->address, variable_tuples[i]);
        if (slot < py_length(heap, names))
            return py_string(heap, py_element(heap, names, slot));
        slot -= py_length(heap, names);
    }
    return NULL;
}

/* Up to 3.9: each pair says how much further on the next line starts. */
static int64_t line_by_starts(struct span table, int64_t line, uint64_t offset)
{
    uint64_t start = 0;
    for (size_t at = 0; at + 1 < table.size && (start += table.bytes[at]) <= offset; at += 2)
        line += (int8_t)table.bytes[at + 1];
    return line;
}

/* 3.10: each pair is the length of a range, and the step to its line. */
static int64_t line_by_ranges(struct span table, int64_t line, uint64_t offset)
{
    uint64_t end = 0;
    for (size_t at = 0; at + 1 < table.size; at += 2) {
        int step = (int)(int8_t)table.bytes[at + 1];
        line += step == INT8_MIN ? 0 : step;
        if ((end += table.bytes[at]) > offset)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

static int64_t signed_varint(struct span table, size_t at)
{
    uint64_t value = 0;
    for (unsigned shift = 0; at < table.size && shift < 32; shift += VARINT_BITS) {
        value |= (uint64_t)(table.bytes[at] % VARINT_MORE) << shift;
        if (!(table.bytes[at++] & VARINT_MORE))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11 on: an entry's first byte has its top bit set, and gives its form and its length. */
static int64_t line_by_locations(struct span table, int64_t line, uint64_t offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM, NO_LINE };
    uint64_t end = 0;
    for (size_t at = 0; at < table.size; at++) {
        unsigned head = table.bytes[at], form = head >> 3 & 15;
        if (!(head & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_varint(table, at + 1);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((end += (uint64_t)((head & 7) + 1) * UNIT) > offset)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

unsigned py_code_line(const struct py_code *code, unsigned minor, uint64_t offset)
{
    int64_t line = minor <= 9    ? line_by_starts(code->lines, code->first_line, offset)
                   : minor == 10 ? line_by_ranges(code->lines, code->first_line, offset)
                                 : line_by_locations(code->lines, code->first_line, offset);
    return line > 0 && line <= INT32_MAX ? (unsigned)line : 0;
}

/* Unlike those of the lines, these have their high bits first. */
static uint64_t handler_varint(struct span table, size_t *at)
{
    uint64_t value = 0;
    while (*at < table.size) {
        unsigned byte = table.bytes[(*at)++];
        value = value << VARINT_BITS | byte % VARINT_MORE;
        if (!(byte & VARINT_MORE))
            break;
    }
    return value;
}

size_t py_code_protected_depth(const struct py_code *code, uint64_t offset)
{
    for (size_t at = 0; at < code->handlers.size;) {
        uint64_t start = handler_varint(code->handlers, &at) * UNIT;
        uint64_t size = handler_varint(code->handlers, &at) * UNIT;
        handler_varint(code->handlers, &at); // Where the handler is.
        uint64_t depth = handler_varint(code->handlers, &at) >> 1;
        if (offset - start < size)
            return depth;
    }
    return 0;
}
