#include "runtimes/dotnet/il_offsets.h"

#include "remote/page_cache.h"

#define HAS_PATCHPOINTS 1
#define HAS_RICH_INFO 2
/* Both are one word more from 10 on. */
#define PATCHPOINTS_SIZE 32
#define PATCHPOINTS_LOCAL_COUNT 8
#define HAS_SECOND_TABLE UINT32_MAX
#define SOURCE_KIND_BITS 2
#define FIRST_TRUE_OFFSET 3 /* those below stand for the epilogue, the prologue, and none */
#define MAX_TABLE_SIZE MIB

/* Three bits to a nibble, the highest first. The fourth says that more follow. */
struct nibbles {
    struct memory *memory;
    uint64_t start, count;
    bool has_failed;
};

static uint32_t next_number(struct nibbles *nibbles)
{
    uint32_t value = 0;
    for (int used = 0; used < 11; used++) {
        uint8_t byte;
        if (!memory_read(nibbles->memory, nibbles->start + nibbles->count / 2, &byte, 1))
            break;
        unsigned nibble = byte >> nibbles->count++ % 2 * 4;
        value = value << 3 | (nibble & 7);
        if (!(nibble & 8))
            return value;
    }
    nibbles->has_failed = true;
    return 0;
}

static uint64_t end_of(const struct nibbles *nibbles)
{
    return nibbles->start + (nibbles->count + 1) / 2;
}

static uint64_t skip_extras(struct memory *memory, uint64_t at, bool is_old)
{
    size_t more = is_old ? 0 : sizeof(uint64_t);
    uint8_t flags = 0;
    uint32_t number = 0;
    memory_read(memory, at++, &flags, 1);
    if (flags & HAS_PATCHPOINTS &&
        memory_read_u32(memory, at + PATCHPOINTS_LOCAL_COUNT + more, &number))
        at += PATCHPOINTS_SIZE + more + (uint64_t)number * sizeof(uint32_t);
    if (flags & HAS_RICH_INFO && memory_read_u32(memory, at, &number))
        at += sizeof(number) + number;
    return at;
}

static uint32_t bits_at(const uint8_t *bytes, uint64_t first, unsigned count)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < count; i++)
        value |= (uint32_t)(bytes[(first + i) / 8] >> (first + i) % 8 & 1) << i;
    return value;
}

/* Each entry is a step in the code, an IL offset and a kind. Both give 0 for a bad table. */
static uint64_t find_in_nibbles(struct nibbles *table, uint32_t size, uint32_t native_offset)
{
    uint64_t start = 0, found = 0;
    for (uint32_t count = next_number(table);
         count-- && table->count / 2 < size && !table->has_failed;) {
        start += next_number(table);
        uint32_t il_offset = next_number(table);
        next_number(table);
        found = start <= native_offset ? il_offset : found;
    }
    return !table->has_failed && end_of(table) - table->start == size ? found : 0;
}

static uint64_t find_in_bits(struct nibbles *table, uint32_t size, uint32_t native_offset)
{
    uint64_t count = next_number(table), step_bits = next_number(table) + UINT64_C(1);
    uint64_t il_bits = next_number(table) + UINT64_C(1);
    uint64_t entry_bits = SOURCE_KIND_BITS + step_bits + il_bits,
             bytes = (count * entry_bits + 7) / 8;
    if (table->has_failed || step_bits > 32 || il_bits > 32 ||
        end_of(table) - table->start + bytes != size)
        return 0;
    AUTO_FREE(uint8_t) entries = xmalloc(bytes + 1);
    if (!memory_read(table->memory, end_of(table), entries, bytes))
        return 0;
    uint64_t start = 0, found = 0;
    for (uint64_t at = SOURCE_KIND_BITS; count--; at += entry_bits) {
        if ((start += bits_at(entries, at, step_bits)) > native_offset)
            break;
        found = bits_at(entries, at + step_bits, il_bits);
    }
    return found;
}

bool clr_il_offset(const struct remote *clr, uint64_t debug_info, uint32_t native_offset,
                   uint32_t *il_offset)
{
    bool is_old = layout_has(clr->layout, HAS_OLD_TABLES);
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, clr->memory);
    struct nibbles head = {&cache.memory, skip_extras(&cache.memory, debug_info, is_old)};
    uint32_t size = next_number(&head);
    if (size == HAS_SECOND_TABLE) {
        size = next_number(&head);
        next_number(&head);
    }
    next_number(&head); // The size of the table of variables.
    if (!debug_info || head.has_failed || size > MAX_TABLE_SIZE)
        return false;
    struct nibbles table = {&cache.memory, end_of(&head)};
    uint64_t found = (is_old ? find_in_nibbles : find_in_bits)(&table, size, native_offset);
    *il_offset = (uint32_t)found - FIRST_TRUE_OFFSET;
    return found >= FIRST_TRUE_OFFSET;
}
