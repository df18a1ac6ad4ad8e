#include "runtimes/v8/optimized.h"

#define MOST_SAFEPOINTS 100000
#define INLINING_SIZE 16
#define EXIT_RECORD_SIZE 24
#define MOST_OPERANDS 6
/* The first operations of a translation begin a frame: of bytecode, and then of a built-in. */
#define BYTECODE_FRAME_CODES 2
#define FRAME_CODES 4

struct call {
    int64_t offset; /* within the call's instruction */
    int64_t exit;   /* the number of the record by which its frame can be undone, or -1 */
};

struct operation {
    size_t code;
    uint64_t operands[MOST_OPERANDS];
};

static bool is_maglev(struct v8_heap *heap, const struct js_site *site)
{
    return v8_code_kind(heap, site->code) == remote_constant(&heap->remote, KIND_BASELINE) + 1;
}

/*
 * Safepoints follow the instructions, one for each call. When code is given up, its calls are made
 * to return to exits at its end, so a safepoint has both addresses.
 */
static struct call call_at(struct v8_heap *heap, const struct js_site *site)
{
    const struct remote *remote = &heap->remote;
    uint64_t table = v8_code_start(heap, site->code) + remote_get(remote, site->code, CODE_SIZE);
    uint64_t sizes = remote_get(remote, table, SAFEPOINT_SIZES);
    bool has_exits = sizes & 1, has_spill_count = is_maglev(heap, site);
    uint32_t register_size = sizes >> 1 & 7, pc_size = sizes >> 4 & 7, index_size = sizes >> 7 & 7;
    uint8_t bytes[32];
    struct span entry = {.size = 2 * pc_size + index_size + has_spill_count + register_size,
                         .bytes = bytes};
    uint64_t at =
        remote_address(remote, table, has_spill_count ? MAGLEV_SAFEPOINTS : TURBOFAN_SAFEPOINTS);
    for (uint64_t left = MIN(remote_get(remote, table, SAFEPOINT_COUNT), MOST_SAFEPOINTS);
         has_exits && left && memory_read(remote->memory, at, bytes, entry.size);
         left--, at += entry.size) {
        uint64_t pc = place_value((struct field_place){0, pc_size}, entry);
        uint64_t index = place_value((struct field_place){pc_size, index_size}, entry) - 1;
        uint64_t exit = place_value((struct field_place){pc_size + index_size, pc_size}, entry) - 1;
        if (pc == site->offset + 1 || exit == site->offset + 1)
            return (struct call){(int64_t)pc - 1, (int64_t)index};
    }
    return (struct call){ENTRY_OFFSET, -1};
}

static const struct js_function *literal(struct v8_heap *heap, uint64_t data, uint64_t index)
{
    return js_function_at(heap, v8_item(heap, v8_member(heap, data, OPTIMIZED_LITERALS), index));
}

/* Turbofan's. An inlining is the position of the call, and the callee among the literals. */
static size_t by_positions(struct v8_heap *heap, const struct js_site *site, uint64_t data,
                           struct code_name chain[MOST_INLINED])
{
    bool is_exit = site->offset + 1 >= remote_get(&heap->remote, data, OPTIMIZED_EXITS);
    uint64_t packed =
        v8_position_at(heap, v8_bytes(heap, v8_member(heap, site->code, CODE_POSITIONS)),
                       is_exit ? call_at(heap, site).offset : (int64_t)site->offset);
    struct span inlinings = v8_bytes(heap, v8_member(heap, data, OPTIMIZED_INLININGS));
    size_t depth = 0;
    for (size_t number; (number = packed >> 31 & 0xffff);) {
        size_t at = (number - 1) * INLINING_SIZE;
        int32_t index = (int32_t)record_word(inlinings, at + sizeof(packed));
        const struct js_function *callee =
            index < 0 ? site->function : literal(heap, data, (uint64_t)index);
        if (!callee || at >= inlinings.size || depth + 1 == MOST_INLINED)
            return 0;
        chain[depth++] = js_place(heap, callee, v8_script_position(packed));
        packed = record_word(inlinings, at);
    }
    chain[depth++] = js_place(heap, site->function, v8_script_position(packed));
    return depth;
}

/* The last operation repeats some of an earlier translation. A higher code is its short form. */
static bool take_operation(const char *counts, struct span *bytes, struct operation *operation)
{
    if (!bytes->size)
        return false;
    size_t code = *bytes->bytes++, known = strlen(counts);
    bytes->size--;
    *operation = (struct operation){MIN(code, known - 1), {code - known}};
    for (int i = 0; code < known && i < counts[code] - '0'; i++)
        if (!v8_take_varint(bytes, &operation->operands[i]))
            return false;
    return true;
}

static int64_t signed_operand(const struct operation *operation, size_t index)
{
    int64_t size = (int64_t)(operation->operands[index] >> 1);
    return operation->operands[index] & 1 ? -size : size;
}

static struct span from(struct span bytes, uint64_t start)
{
    return start < bytes.size ? (struct span){.size = bytes.size - start, bytes.bytes + start}
                              : (struct span){0};
}

/*
 * Maglev keeps no positions. But for each call it has a translation, which says how to rebuild the
 * interpreter's frames, outermost first. It starts with the distance to its basis and two counts.
 */
static size_t by_translation(struct v8_heap *heap, const struct js_site *site, uint64_t data,
                             struct code_name chain[MOST_INLINED])
{
    const char *counts = heap->build->operand_counts;
    int64_t exit = call_at(heap, site).exit;
    uint64_t start;
    if (exit < 0 || !remote_read(&heap->remote, data + (uint64_t)exit * EXIT_RECORD_SIZE,
                                 OPTIMIZED_FIRST_TRANSLATION, &start))
        return 0;
    struct span all = v8_bytes(heap, v8_item(heap, data, 0));
    struct span own = from(all, start);
    struct operation operation, earlier;
    if (!take_operation(counts, &own, &operation))
        return 0;
    struct span basis = from(all, start - operation.operands[0]);
    take_operation(counts, &basis, &earlier);
    size_t depth = 0;
    for (uint64_t frames = (uint64_t)signed_operand(&operation, 2), repeats = 0; frames;) {
        bool has_earlier = take_operation(counts, &basis, &earlier);
        if (!repeats && !take_operation(counts, &own, &operation))
            return 0;
        if (!repeats && operation.code + 1 == strlen(counts))
            repeats = operation.operands[0];
        if (repeats && !has_earlier)
            return 0;
        if (repeats) {
            operation = earlier;
            repeats--;
        }
        frames -= operation.code < FRAME_CODES;
        if (operation.code >= BYTECODE_FRAME_CODES)
            continue;
        const struct js_function *function =
            literal(heap, data, (uint64_t)signed_operand(&operation, 1));
        if (!function || (!depth && function != site->function) || depth == MOST_INLINED)
            return 0;
        memmove(chain + 1, chain, depth++ * sizeof(*chain));
        chain[0] = js_bytecode_place(heap, function, signed_operand(&operation, 0));
    }
    return depth;
}

size_t js_optimized_chain(struct v8_heap *heap, const struct js_site *site,
                          struct code_name chain[MOST_INLINED])
{
    uint64_t data = v8_member(heap, site->code, CODE_DATA);
    size_t depth = is_maglev(heap, site) ? by_translation(heap, site, data, chain)
                                         : by_positions(heap, site, data, chain);
    if (!depth)
        chain[depth++] = js_place(heap, site->function, NO_POSITION);
    return depth;
}
