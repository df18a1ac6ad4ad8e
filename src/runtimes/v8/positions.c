#include "runtimes/v8/positions.h"

bool v8_take_varint(struct span *table, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; table->size && shift < 64; shift += 7) {
        uint8_t byte = *table->bytes++;
        table->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Each entry is a step with flags below it, and a change of position in zigzag form. */
uint64_t v8_position_at(struct v8_heap *heap, struct span table, int64_t offset)
{
    uint64_t position = 0, reached = 0, step, change;
    while (v8_take_varint(&table, &step) && v8_take_varint(&table, &change)) {
        reached += step >> remote_constant(&heap->remote, POSITION_FLAG_BITS);
        if (reached > (uint64_t)(offset - ENTRY_OFFSET))
            break;
        position += change & 1 ? ~(change >> 1) : change >> 1;
    }
    return position;
}

/* The lowest bit marks a line of V8's own source. */
int64_t v8_script_position(uint64_t packed)
{
    return packed & 1 ? NO_POSITION : (int64_t)(packed >> 1 & 0x3fffffff) - 1;
}

struct code_name js_bytecode_place(struct v8_heap *heap, const struct js_function *function,
                                   int64_t offset)
{
    bool is_inside = offset >= ENTRY_OFFSET &&
                     offset < (int64_t)remote_get(&heap->remote, function->bytecode, ARRAY_LENGTH);
    return js_place(heap, function,
                    is_inside
                        ? v8_script_position(v8_position_at(heap, function->positions, offset))
                        : NO_POSITION);
}
