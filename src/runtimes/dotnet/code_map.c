#include "runtimes/dotnet/code_map.h"

/* The range section map: five levels of 256 pointers, whose lowest bit is a flag. */
#define MAP_LEVELS 5
#define MAP_LEVEL_BITS 8
#define MAP_CHUNK_BITS 17
#define MAP_FLAG UINT64_C(1)
#define MAX_FRAGMENTS 256

/* The nibble map: a 32-bit unit for each 256 bytes, a nibble for each 32, the first on top. */
#define BYTES_PER_UNIT 256
#define BYTES_PER_NIBBLE 32
#define NIBBLES_PER_UNIT 8
#define CODE_ALIGNMENT 4
#define FIRST_POINTER_TAG 9

#define MAX_HANDLERS 1024
#define MAX_PROBES 1024

struct runtime_function {
    uint32_t begin;
    uint32_t end;
    uint32_t unwind_info;
};

struct function_table {
    uint64_t entries;
    uint32_t count;
    uint64_t base; /* what their addresses are relative to */
};

static uint64_t find_section(const struct clr *clr, uint64_t address)
{
    const struct clr_layout *layout = &clr->layout;
    uint64_t node = layout->code_map + layout->map_top_level;
    for (int level = MAP_LEVELS - 1; level >= 0; level--) {
        uint8_t index = address >> (MAP_CHUNK_BITS + level * MAP_LEVEL_BITS);
        if (!clr_follow(clr, node & ~MAP_FLAG, index * sizeof(uint64_t), &node))
            return 0;
    }
    for (int i = 0; i < MAX_FRAGMENTS; i++) {
        uint64_t fragment = node & ~MAP_FLAG, begin, end, section;
        if (clr_follow(clr, fragment, layout->fragment_begin, &begin) && begin <= address &&
            clr_follow(clr, fragment, layout->fragment_end, &end) && address < end)
            return clr_follow(clr, fragment, layout->fragment_section, &section) ? section : 0;
        if (!clr_follow(clr, fragment, layout->fragment_next, &node))
            break;
    }
    return 0;
}

/* The last start of code that a unit records at or before `offset`. */
static bool start_in_unit(uint32_t unit, uint64_t unit_offset, uint64_t offset, uint64_t *start)
{
    /* A unit that lies wholly inside one method points to that method's start. */
    if ((unit & 0xf) >= FIRST_POINTER_TAG) {
        *start = (unit & ~0xfU) + ((unit & 0xf) - FIRST_POINTER_TAG) * CODE_ALIGNMENT;
        return true;
    }
    for (int i = NIBBLES_PER_UNIT - 1; i >= 0; i--, unit >>= 4) {
        if (!(unit & 0xf))
            continue;
        *start = unit_offset + i * BYTES_PER_NIBBLE + ((unit & 0xf) - 1) * CODE_ALIGNMENT;
        if (*start <= offset)
            return true;
    }
    return false;
}

static uint64_t find_block_start(const struct clr *clr, uint64_t heap, uint64_t address)
{
    const struct clr_layout *layout = &clr->layout;
    uint64_t low, high, base, nibbles;
    if (!clr_follow(clr, heap, layout->heap_start, &low) || address < low ||
        !clr_follow(clr, heap, layout->heap_end, &high) || address > high ||
        !clr_follow(clr, heap, layout->heap_map_base, &base) ||
        !clr_follow(clr, heap, layout->heap_nibbles, &nibbles))
        return 0;
    uint64_t offset = address - base, index = offset / BYTES_PER_UNIT, start;
    for (uint64_t back = 0; back <= MIN(index, 1); back++) {
        uint32_t unit;
        if (!memory_read_u32(clr->memory, nibbles + (index - back) * sizeof(unit), &unit))
            break;
        if (start_in_unit(unit, (index - back) * BYTES_PER_UNIT, offset, &start))
            return base + start;
    }
    return 0;
}

static bool read_function(const struct clr *clr, const struct function_table *table, uint32_t index,
                          struct runtime_function *function)
{
    uint64_t entry = table->entries + (uint64_t)index * sizeof(*function);
    return memory_read(clr->memory, entry, function, sizeof(*function));
}

/* Sets the code's bounds and unwind data. */
static bool find_function(const struct clr *clr, const struct function_table *table,
                          uint64_t address, struct clr_code *code, uint32_t *index)
{
    for (uint32_t low = 0, high = table->count; low < high;) {
        struct runtime_function function;
        *index = low + (high - low) / 2;
        if (!read_function(clr, table, *index, &function))
            break;
        if (address < table->base + function.begin) {
            high = *index;
        } else if (address >= table->base + function.end) {
            low = *index + 1;
        } else {
            code->kind = CLR_METHOD;
            code->start = table->base + function.begin;
            code->end = table->base + function.end;
            code->unwind_info = table->base + function.unwind_info;
            return true;
        }
    }
    return false;
}

static void find_compiled(const struct clr *clr, uint64_t heap, uint64_t base, uint64_t address,
                          struct clr_code *code)
{
    const struct clr_layout *layout = &clr->layout;
    uint64_t start = find_block_start(clr, heap, address), header;
    /* Before the code stands a pointer to its header, or a small number for a kind of stub. */
    if (!start || !clr_follow(clr, start - sizeof(header), 0, &header) ||
        header <= layout->last_stub_kind)
        return;
    struct function_table table = {.entries = header + layout->header_functions, .base = base};
    uint32_t index;
    if (memory_read_u32(clr->memory, header + layout->header_function_count, &table.count) &&
        find_function(clr, &table, address, code, &index))
        clr_follow(clr, header, layout->header_method, &code->method);
}

/* A PtrHashMap: open addressing with double hashing, and values stored shifted right by one. */
static uint64_t look_up_pointer(const struct clr *clr, uint64_t map, uint64_t key)
{
    const struct clr_layout *layout = &clr->layout;
    uint64_t buckets;
    uint32_t count;
    if (!clr_follow(clr, map, layout->hash_buckets, &buckets) ||
        !memory_read_u32(clr->memory, buckets, &count) || count < 2)
        return 0;
    uint32_t seed = key >> 2, step = 1 + ((uint32_t)(key >> 5) + 1) % (count - 1);
    for (uint32_t probe = 0; probe < MIN(count, MAX_PROBES); probe++, seed += step) {
        uint64_t bucket = buckets + (1 + (uint64_t)(seed % count)) * layout->bucket_size;
        uint64_t keys[16], values[16] = {0}, size = layout->bucket_slots * sizeof(uint64_t);
        if (!memory_read(clr->memory, bucket + layout->bucket_keys, keys, size) ||
            !memory_read(clr->memory, bucket + layout->bucket_values, values, size))
            break;
        for (size_t slot = 0; slot < layout->bucket_slots; slot++) {
            if (keys[slot] == key)
                return (values[slot] & layout->bucket_value_mask) << 1;
        }
        bool overflowed = values[0] & ~layout->bucket_value_mask;
        if (!overflowed)
            break;
    }
    return 0;
}

/* Code that was split off as cold follows all the hot code, far from its method's start. */
static bool is_cold(const struct clr *clr, uint64_t image, uint32_t index)
{
    uint32_t count, first_cold;
    uint64_t pairs;
    return memory_read_u32(clr->memory, image + clr->layout.r2r_hot_cold_count, &count) && count &&
           clr_follow(clr, image, clr->layout.r2r_hot_cold, &pairs) &&
           memory_read_u32(clr->memory, pairs, &first_cold) && index >= first_cold;
}

static void find_precompiled(const struct clr *clr, uint64_t module, uint64_t base,
                             uint64_t address, struct clr_code *code)
{
    const struct clr_layout *layout = &clr->layout;
    struct function_table table = {.base = base};
    uint64_t image, composite;
    uint32_t index;
    if (!clr_follow(clr, module, layout->module_r2r, &image) ||
        !clr_follow(clr, image, layout->r2r_composite, &composite) ||
        !clr_follow(clr, image, layout->r2r_functions, &table.entries) ||
        !memory_read_u32(clr->memory, image + layout->r2r_function_count, &table.count) ||
        !find_function(clr, &table, address, code, &index) || is_cold(clr, image, index))
        return;
    /* Exception handlers follow their method's body, and only the body is in the map. */
    for (uint32_t back = 0; !code->method && back <= MIN(index, MAX_HANDLERS); back++) {
        struct runtime_function function;
        if (!read_function(clr, &table, index - back, &function))
            return;
        code->method = look_up_pointer(clr, composite + layout->r2r_methods, base + function.begin);
    }
}

struct clr_code clr_find_code(const struct clr *clr, uint64_t address)
{
    uint64_t section = find_section(clr, address), base, owner;
    if (!clr_follow(clr, section, clr->layout.section_begin, &base))
        return (struct clr_code){CLR_NOT_MANAGED};
    struct clr_code code = {CLR_STUB};
    if (clr_follow(clr, section, clr->layout.section_module, &owner))
        find_precompiled(clr, owner, base, address, &code);
    else if (clr_follow(clr, section, clr->layout.section_heap, &owner))
        find_compiled(clr, owner, base, address, &code);
    return code;
}
