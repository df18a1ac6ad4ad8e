/* Names, lines and unwind rules for JIT code, from the ELF objects that its runtime keeps. */
#pragma once

#include "runtimes/runtime.h"

#define MAX_JIT_OBJECT_SIZE (256 * MIB)

struct jit_objects {
    struct code_source source;
    struct process *process;
    const char *origin;
    /* A key for the object whose code holds address, or 0. Asked only outside the modules. */
    uint64_t (*find)(struct jit_objects *self, uint64_t address);
    /* That object's bytes, from malloc; or NULL. Asked once for each key. */
    uint8_t *(*read)(struct jit_objects *self, uint64_t key, size_t *size);

    struct hash_map opened; /* by key: the module, or NULL if it cannot be had */
};

/* For source.rule and source.name. */
bool jit_objects_rule(struct code_source *source, uint64_t address, bool exact_pc,
                      struct arena *arena, struct unwind_rule *rule);
bool jit_objects_name(struct code_source *source, uint64_t address, struct code_names *names);
void jit_objects_free(struct jit_objects *objects);

struct code_ranges {
    VECTOR(struct address_range) list;
};

/* Appends where an object's code was loaded. `memory` holds the object's `size` bytes at start. */
bool jit_object_ranges(struct memory *memory, uint64_t start, size_t size,
                       struct code_ranges *ranges);

/* The bytes at start, from malloc. NULL if they cannot be read or are too many for an object. */
uint8_t *jit_object_read(struct memory *memory, uint64_t start, size_t size);
