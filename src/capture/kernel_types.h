/* The running kernel's description of its own types (BTF), read only as far as it is asked about.
 */
#pragma once

#include "arch/arch.h"
#include "base/vector.h"

struct kernel_types {
    struct span file;
    struct span records;
    struct span names;
    VECTOR(uint32_t) offsets; /* in `records`, by type ID - 1, of those that have been passed */
    size_t next_offset;
};

/* False if the kernel has none. Else the caller closes it. */
bool kernel_types_open(struct kernel_types *types);
void kernel_types_close(struct kernel_types *types);

/* Type IDs, or 0. */
uint32_t kernel_function_id(struct kernel_types *types, const char *name);
uint32_t kernel_struct_id(struct kernel_types *types, const char *name);

struct kernel_member {
    uint32_t offset;
    uint32_t size; /* 0 for a pointer or an array */
};

/* A member of a struct, given as "se.exec_start". False if there is none. */
bool kernel_member_find(struct kernel_types *types, uint32_t structure, const char *path,
                        struct kernel_member *found);
