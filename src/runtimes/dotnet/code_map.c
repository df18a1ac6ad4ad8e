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
#define LONGEST_METHOD MIB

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

static uint64_t find_section(const struct remote *clr, uint64_t address)
{
    uint64_t node = remote_address(clr, remote_constant(clr, CODE_MAP), MAP_TOP_LEVEL);
    for (int level = MAP_LEVELS - 1; node && level >= 0; level--) {
        uint8_t index = address >> (MAP_CHUNK_BITS + level * MAP_LEVEL_BITS);
        node = remote_word(clr, node + index * sizeof(uint64_t)) & ~MAP_FLAG;
    }
    for (int i = 0; node && i < MAX_FRAGMENTS; i++) {
        if (remote_get(clr, node, FRAGMENT_BEGIN) <= address &&
            address < remote_get(clr, node, FRAGMENT_END))
            return remote_get(clr, node, FRAGMENT_SECTION);
        node = remote_get(clr, node, FRAGMENT_NEXT) & ~MAP_FLAG;
    }
    return 0;
}

/* The last start of code that a unit records at or before `offset`. */
static bool start_in_unit(uint32_t unit, uint64_t unit_offset, uint64_t offset, uint64_t *start)
{
    /* From 10 on, a unit that lies wholly inside one method points to that method's start. */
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

static uint64_t find_block_start(const struct remote *clr, uint64_t heap, uint64_t address)
{
    uint64_t base = remote_get(clr, heap, HEAP_MAP_BASE);
    uint64_t nibbles = remote_get(clr, heap, HEAP_NIBBLES);
    if (!base || !nibbles || address < remote_get(clr, heap, HEAP_START) ||
        address > remote_get(clr, heap, HEAP_END))
        return 0;
    uint64_t offset = address - base, index = offset / BYTES_PER_UNIT, start;
    uint64_t reach = layout_has(clr->layout, HAS_OLD_TABLES) ? LONGEST_METHOD / BYTES_PER_UNIT : 1;
    for (uint64_t back = 0; back <= MIN(index, reach); back++) {
        uint32_t unit;
        if (!memory_read_u32(clr->memory, nibbles + (index - back) * sizeof(unit), &unit))
            break;
        if (start_in_unit(unit, (index - back) * BYTES_PER_UNIT, offset, &start))
            return base + start;
    }
    return 0;
}

static bool read_function(const struct remote *clr, const struct function_table *table,
                          uint32_t index, struct runtime_function *function)
{
    uint64_t entry = table->entries + (uint64_t)index * sizeof(*function);
    return memory_read(clr->memory, entry, function, sizeof(*function));
}

/* Sets the code's bounds and unwind data. */
static bool find_function(const struct remote *clr, const struct function_table *table,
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

static void find_compiled(const struct remote *clr, uint64_t heap, uint64_t base, uint64_t address,
                          struct clr_code *code)
{
    uint64_t start = find_block_start(clr, heap, address);
    /* Before the code stands a pointer to its header, or a small number for a kind of stub. */
    uint64_t header = start ? remote_word(clr, start - sizeof(header)) : 0;
    if (header <= remote_constant(clr, LAST_STUB_KIND))
        return;
    struct function_table table = {remote_address(clr, header, HEADER_FUNCTIONS),
                                   remote_get(clr, header, HEADER_FUNCTION_COUNT), base};
    uint32_t index;
    if (!find_function(clr, &table, address, code, &index))
        return;
    code->method = remote_get(clr, header, HEADER_METHOD);
    code->entry = start;
    code->debug_info = remote_word(clr, header); // Its first field, which is not published.
}

/* A PtrHashMap: open addressing with double hashing, and values stored shifted right by one. */
static uint64_t look_up_pointer(const struct remote *clr, uint64_t map, uint64_t key)
{
    uint64_t buckets = remote_get(clr, map, HASH_BUCKETS);
    uint32_t count;
    if (!memory_read_u32(clr->memory, buckets, &count) || count < 2)
        return 0;
    uint32_t seed = key >> 2, step = 1 + ((uint32_t)(key >> 5) + 1) % (count - 1);
    for (uint32_t probe = 0; probe < MIN(count, MAX_PROBES); probe++, seed += step) {
        uint64_t bucket = buckets + (1 + (uint64_t)(seed % count)) * remote_size(clr, BUCKET_SIZE);
        uint64_t keys[16], values[16] = {0},
                           size = remote_constant(clr, BUCKET_SLOTS) * sizeof(uint64_t);
        if (!memory_read(clr->memory, bucket + remote_constant(clr, BUCKET_KEYS), keys, size) ||
            !memory_read(clr->memory, bucket + remote_constant(clr, BUCKET_VALUES), values, size))
            break;
        for (size_t slot = 0; slot < remote_constant(clr, BUCKET_SLOTS); slot++) {
            if (keys[slot] == key)
                return (values[slot] & remote_constant(clr, BUCKET_VALUE_MASK)) << 1;
        }
        bool overflowed = values[0] & ~remote_constant(clr, BUCKET_VALUE_MASK);
        if (!overflowed)
            break;
    }
    return 0;
}

/* Code that was split off as cold follows all the hot code, far from its method's start. */
static bool is_cold(const struct remote *clr, uint64_t image, uint32_t index)
{
    uint32_t first_cold;
    return remote_get(clr, image, R2R_HOT_COLD_COUNT) &&
           memory_read_u32(clr->memory, remote_get(clr, image, R2R_HOT_COLD), &first_cold) &&
           index >= first_cold;
}

static void find_precompiled(const struct remote *clr, uint64_t module, uint64_t base,
                             uint64_t address, struct clr_code *code)
{
    uint64_t image = remote_get(clr, module, MODULE_R2R);
    uint64_t composite = remote_get(clr, image, R2R_COMPOSITE);
    struct function_table table = {remote_get(clr, image, R2R_FUNCTIONS),
                                   remote_get(clr, image, R2R_FUNCTION_COUNT), base};
    uint32_t index;
    if (!composite || !find_function(clr, &table, address, code, &index) ||
        is_cold(clr, image, index))
        return;
    /* Exception handlers follow their method's body, and only the body is in the map. */
    for (uint32_t back = 0; !code->method && back <= MIN(index, MAX_HANDLERS); back++) {
        struct runtime_function function;
        if (!read_function(clr, &table, index - back, &function))
            return;
        code->method = look_up_pointer(clr, composite + remote_constant(clr, R2R_METHODS),
                                       base + function.begin);
    }
}

struct clr_code clr_find_code(const struct remote *clr, uint64_t address)
{
    uint64_t section = find_section(clr, address), base = remote_get(clr, section, SECTION_BEGIN);
    if (!base)
        return (struct clr_code){CLR_NOT_MANAGED};
    struct clr_code code = {CLR_STUB};
    uint64_t module = remote_get(clr, section, SECTION_MODULE);
    if (module)
        find_precompiled(clr, module, base, address, &code);
    else
        find_compiled(clr, remote_get(clr, section, SECTION_HEAP), base, address, &code);
    return code;
}
