#include "runtimes/v8/code.h"

#include "runtimes/v8/optimized.h"

#define STREAM_ALIGNMENT 16
#define ADDRESS_BITS 48
#define LONGEST_CODE (4 * MIB)
#define OPERAND_SCALES 3

/* The instructions follow a header, which is the Code object, or points to one that points back. */
static uint64_t code_around(struct v8_heap *heap, uint64_t address)
{
    uint64_t header[2];
    for (uint64_t stream = address - address % STREAM_ALIGNMENT;
         address - stream < LONGEST_CODE &&
         memory_read(heap->remote.memory, stream, header, sizeof(header));
         stream -= STREAM_ALIGNMENT) {
        if ((header[0] | header[1]) >> ADDRESS_BITS || header[0] % 8 != 1 || header[1] % 8 != 1)
            continue;
        if (!layout_has(heap->remote.layout, CODE_STREAM) && v8_as(heap, stream, TYPE_CODE))
            return stream;
        if (!v8_as(heap, stream, TYPE_STREAM))
            continue;
        uint64_t code = v8_as(heap, v8_member(heap, stream, STREAM_CODE), TYPE_CODE);
        return v8_member(heap, code, CODE_STREAM) == stream ? code : 0;
    }
    return 0;
}

static void identify(struct v8_heap *heap, struct js_site *site)
{
    uint64_t kind = v8_code_kind(heap, site->code);
    uint64_t baseline = remote_constant(&heap->remote, KIND_BASELINE);
    uint64_t data = v8_member(heap, site->code, CODE_DATA);
    if (kind < baseline) {
        site->tier = kind == remote_constant(&heap->remote, KIND_REGEXP) ? TIER_REGEXP : TIER_STUB;
    } else if (kind == baseline) {
        site->tier = TIER_BASELINE;
        site->bytecode =
            v8_as(heap, data, TYPE_INTERPRETER_DATA) ? v8_member(heap, data, WRAPPED_OBJECT) : data;
    } else {
        site->tier = TIER_OPTIMIZED;
        uint64_t shared = v8_member(heap, data, OPTIMIZED_SHARED);
        if (v8_as(heap, shared, TYPE_SHARED_WRAPPER))
            shared = v8_member(heap, shared, WRAPPED_OBJECT);
        site->function = js_function_at(heap, shared);
    }
}

struct js_site *js_site_at(struct v8_heap *heap, uint64_t address)
{
    if (hash_map_find(&heap->codes, address))
        return hash_map_pointer(&heap->codes, address);
    uint64_t code = code_around(heap, address);
    uint64_t offset = address - v8_code_start(heap, code);
    struct js_site *site = NULL;
    if (offset < remote_get(&heap->remote, code, CODE_SIZE)) {
        site = arena_alloc(&heap->arena, sizeof(*site));
        *site = (struct js_site){.code = code, .offset = offset};
        identify(heap, site);
    }
    hash_map_put(&heap->codes, address, (uintptr_t)site);
    return site;
}

/* One row for each width of operands. A stripped node 24 does not say where it is. */
static struct span bytecode_sizes(struct v8_heap *heap)
{
    static const char name[] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
    struct module *module = heap->build->module;
    struct symbol_match match;
    if (!heap->sizes_sought &&
        (module_find_export(module, name, &match) || module_find_symbol(module, name, &match))) {
        size_t size = MIN(match.size, OPERAND_SCALES * (UINT8_MAX + 1));
        uint8_t *bytes = arena_alloc(&heap->arena, size);
        heap->bytecode_sizes =
            (struct span){.bytes = bytes, .size = module_read(module, match.address, bytes, size)};
    }
    heap->sizes_sought = true;
    return heap->bytecode_sizes;
}

/* The table has the size of the prologue, and then that of the code for each bytecode. */
static int64_t baseline_offset(struct v8_heap *heap, const struct js_site *site)
{
    struct span table = v8_bytes(heap, v8_member(heap, site->code, CODE_POSITIONS));
    struct span bytecode = v8_bytes(heap, site->bytecode), sizes = bytecode_sizes(heap);
    size_t row = sizes.size / OPERAND_SCALES, next = 0;
    int64_t offset = ENTRY_OFFSET;
    for (uint64_t end = 0, size; v8_take_varint(&table, &size);) {
        end += size;
        if (site->offset < end)
            return offset;
        offset = (int64_t)next;
        // The first two bytecodes are prefixes, for operands of two and of four bytes.
        size_t scale =
            next < bytecode.size && bytecode.bytes[next] < 2 ? bytecode.bytes[next++] + 1 : 0;
        if (next >= bytecode.size || bytecode.bytes[next] >= row)
            break;
        next += sizes.bytes[scale * row + bytecode.bytes[next]];
    }
    return INT64_MAX;
}

void js_site_resolve(struct v8_heap *heap, struct js_site *site, const struct js_function *function)
{
    if (site->chain)
        return;
    struct code_name chain[MOST_INLINED];
    site->depth = 1;
    if (site->tier == TIER_BASELINE)
        chain[0] = js_bytecode_place(heap, function, baseline_offset(heap, site));
    else
        site->depth = js_optimized_chain(heap, site, chain);
    site->chain = arena_alloc(&heap->arena, site->depth * sizeof(*chain));
    memcpy(site->chain, chain, site->depth * sizeof(*chain));
}
