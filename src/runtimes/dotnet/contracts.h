/* The layouts that libcoreclr.so publishes about itself, in DotNetRuntimeContractDescriptor. */
#pragma once

#include "base/error.h"
#include "snapshot/memory.h"

/* Offsets of fields, but for those that end in _size and the globals at the end. */
struct clr_layout {
    uint64_t map_top_level;
    uint64_t fragment_begin, fragment_end, fragment_section, fragment_next;
    uint64_t section_begin, section_heap, section_module;
    uint64_t heap_start, heap_end, heap_map_base, heap_nibbles;
    uint64_t header_method, header_function_count, header_functions;
    uint64_t r2r_composite, r2r_function_count, r2r_functions, r2r_methods;
    uint64_t r2r_hot_cold_count, r2r_hot_cold;
    uint64_t hash_buckets, bucket_size, bucket_keys, bucket_values;
    uint64_t method_chunk_index, method_flags, method_token, dynamic_method_name;
    uint64_t chunk_size, chunk_type, chunk_token;
    uint64_t type_module, type_flags2;
    uint64_t module_r2r, module_assembly_file, assembly_file_image, image_layout;
    uint64_t layout_base, layout_size, layout_flags;

    uint64_t code_map;
    uint64_t last_stub_kind;
    uint64_t method_alignment;
    uint64_t token_remainder_bits;
    uint64_t bucket_slots;
    uint64_t bucket_value_mask;
};

/* The error says what about the descriptor is not understood, such as a contract's version. */
MUST_CHECK struct error *clr_layout_read(struct memory *memory, uint64_t address,
                                         struct clr_layout *layout);

/* A runtime in a live process. What describes code does not change while the code runs. */
struct clr {
    struct memory *memory;
    struct clr_layout layout;
};

/* The pointer at an offset in a struct. False if the struct or the pointer is null, too. */
static inline bool clr_follow(const struct clr *clr, uint64_t base, uint64_t offset,
                              uint64_t *pointer)
{
    return base && memory_read_u64(clr->memory, base + offset, pointer) && *pointer;
}
