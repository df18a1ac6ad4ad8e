/* An assembly's PE image in the target's memory. */
#pragma once

#include "snapshot/copier.h"

struct pe_image {
    uint64_t base;
    uint32_t size;
    bool mapped; /* laid out by virtual address, and not as the file is */
};

/* Where its ECMA-335 metadata is. */
bool pe_image_find_metadata(struct memory *memory, const struct pe_image *image,
                            struct address_range *metadata);

struct pe_debug_entry {
    uint64_t address;
    uint32_t size;
    uint32_t stamp;
};

bool pe_image_find_debug(struct memory *memory, const struct pe_image *image, uint32_t type,
                         struct pe_debug_entry *found);
/* Where a virtual address of the image is in the target; or 0. */
uint64_t pe_image_locate(struct memory *memory, const struct pe_image *image,
                         uint32_t virtual_address);
