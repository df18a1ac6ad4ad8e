#include "runtimes/hotspot/zgc.h"

#define FIRST_COLOUR_BIT 12
#define COLOUR_MASK (UINT64_C(0xf) << FIRST_COLOUR_BIT)
#define FIXED_SHIFT 16
#define REMEMBERED_MASK 0x30
#define OFFSET_BITS 45
#define MAX_PROBES 4096

enum { OLD, YOUNG };

/* Nothing publishes them, but in a generation they follow pointers to these two. */
static void find_generations(struct zgc *zgc, const struct remote *vm, uint64_t heap)
{
    uint64_t allocator = remote_address(vm, heap, Z_PAGE_ALLOCATOR);
    uint64_t pages = remote_address(vm, heap, Z_PAGE_TABLE);
    uint64_t end = heap + MIN(remote_size(vm, Z_HEAP_WHOLE), MIB);
    size_t found = 0;
    for (uint64_t at = pages; pages && at < end; at += sizeof(uint64_t)) {
        uint64_t words[3], slot;
        if (!memory_read(vm->memory, at, words, sizeof(words)) || words[0] != allocator ||
            words[1] != pages || words[2] > UINT32_MAX)
            continue;
        uint64_t map = remote_get(vm, at + 2 * sizeof(uint64_t), GRANULE_MAP);
        if (!memory_read_u64(vm->memory, map, &slot))
            continue;
        if (found < ARRAY_SIZE(zgc->forwardings))
            zgc->forwardings[found] = map;
        found++;
    }
    if (found != ARRAY_SIZE(zgc->forwardings))
        zgc->forwardings[OLD] = zgc->forwardings[YOUNG] = 0;
}

bool zgc_init(struct zgc *zgc, enum zgc_kind kind, const struct remote *vm)
{
    bool is_single = kind == ZGC_SINGLE;
    uint64_t globals = remote_static(vm, is_single ? X_GLOBALS : Z_GLOBALS);
    uint64_t heap =
        remote_address(vm, remote_static(vm, COLLECTED_HEAP), is_single ? X_HEAP : Z_HEAP);
    *zgc = (struct zgc){
        kind, remote_word(vm, remote_get(vm, globals, is_single ? X_OFFSET_MASK : Z_OFFSET_MASK)),
        .colour_address = remote_get(vm, globals, is_single ? X_STALE_MASK : Z_GOOD_MASK)};
    if (is_single) {
        zgc->view = remote_word(vm, remote_get(vm, globals, X_GOOD_MASK));
        zgc->forwardings[OLD] =
            remote_get(vm, remote_address(vm, heap, X_FORWARDINGS), GRANULE_MAP);
    } else {
        find_generations(zgc, vm, heap);
    }
    return zgc->offset_mask && zgc->forwardings[OLD];
}

/* Thomas Wang's, by which the collector places its entries. */
static uint32_t hash_of(uint32_t key)
{
    key = ~key + (key << 15);
    key ^= key >> 12;
    key += key << 2;
    key ^= key >> 4;
    key *= 2057;
    return key ^ key >> 16;
}

/* An entry has a bit that says it is in use, the new offset, and the old index in its page. */
static uint64_t forwarded(const struct zgc *zgc, const struct remote *memory, size_t generation,
                          uint64_t address)
{
    uint64_t offset = address & zgc->offset_mask, map = zgc->forwardings[generation];
    uint64_t granule = offset >> remote_constant(memory, GRANULE_SHIFT) % 64;
    uint64_t table = map ? remote_word(memory, map + granule * sizeof(uint64_t)) : 0;
    uint64_t length = remote_get(memory, table, FORWARDING_LENGTH);
    uint64_t index = (offset - remote_get(memory, table, FORWARDING_START)) >>
                     remote_get(memory, table, FORWARDING_SHIFT) % 64;
    uint64_t entries =
        table + remote_size(memory, zgc->kind == ZGC_SINGLE ? X_FORWARDING : Z_FORWARDING);
    for (uint64_t probe = 0; probe < MIN(length, MAX_PROBES); probe++) {
        uint64_t slot = (hash_of((uint32_t)index) + probe) & (length - 1);
        uint64_t entry = remote_word(memory, entries + slot * sizeof(uint64_t));
        if (!(entry & 1))
            break;
        if (entry >> (OFFSET_BITS + 1) == index)
            return address - offset + (entry >> 1 & ((UINT64_C(1) << OFFSET_BITS) - 1));
    }
    return 0;
}

uint64_t zgc_resolve(const struct zgc *zgc, const struct remote *memory, uint64_t colour,
                     uint64_t pointer)
{
    uint64_t address, moved = 0;
    if (zgc->kind == ZGC_SINGLE) {
        address = pointer && zgc->offset_mask ? (pointer & zgc->offset_mask) | zgc->view : pointer;
        moved = pointer & colour ? forwarded(zgc, memory, OLD, address) : 0;
    } else {
        if (pointer && zgc->has_inverted_colours) {
            pointer ^= COLOUR_MASK;
            colour ^= COLOUR_MASK;
        }
        if (!(pointer & COLOUR_MASK) || !(colour & COLOUR_MASK))
            return 0;
        // One of four bits is set. Its number has a bit for each generation's last move.
        unsigned bit = (unsigned)__builtin_ctzll(pointer & COLOUR_MASK);
        unsigned stale = bit ^ (unsigned)__builtin_ctzll(colour & COLOUR_MASK);
        address = pointer >> (zgc->has_inverted_colours ? FIXED_SHIFT : bit + 1);
        // Both generations may have had a page there. Only a pointer within the old has both bits.
        if (stale & 2 && (pointer & REMEMBERED_MASK) == REMEMBERED_MASK)
            stale = 2;
        moved = address && stale & 1 ? forwarded(zgc, memory, YOUNG, address) : 0;
        moved = address && stale & 2 && !moved ? forwarded(zgc, memory, OLD, address) : moved;
    }
    return moved ? moved : address;
}

uint64_t zgc_moved_to(const struct zgc *zgc, const struct remote *memory, uint64_t address)
{
    uint64_t moved = forwarded(zgc, memory, YOUNG, address);
    return moved ? moved : forwarded(zgc, memory, OLD, address);
}
