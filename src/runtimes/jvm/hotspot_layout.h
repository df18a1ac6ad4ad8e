/* The layouts that libjvm.so publishes about its code cache, in gHotSpotVMStructs. */
#pragma once

#include "modules/module.h"

/* Offsets of fields, but for the statics and the sizes at the start. */
struct hotspot_layout {
    uint64_t heaps;       /* the address of a pointer to an array of code heaps */
    uint64_t interpreter; /* the address of a pointer to its queue of stubs */
    uint64_t block_header_size, pool_header_size;

    uint64_t array_length, array_items;
    uint64_t queue_buffer, queue_size;
    uint64_t heap_memory, heap_segment_map, heap_segment_bits;
    uint64_t space_low, space_high;
    uint64_t blob_frame_words, blob_frame_complete, blob_code, blob_kind, blob_method;
    uint64_t method_constant, constant_pool, constant_name_index, pool_class, class_name;
    uint64_t symbol_length, symbol_text;
};

/* False if anything is missing, as it is in releases that lay out their code otherwise. */
bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct hotspot_layout *layout);
