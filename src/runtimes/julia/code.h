/* Julia's compiled code: the objects that its JIT keeps for backtraces, and the frames' names. */
#pragma once

#include "runtimes/gdb_jit/objects.h"

struct julia_code {
    struct jit_objects objects;
    struct module *internal;
    struct module *codegen; /* or NULL */
    bool registry_sought;
    uint64_t registry; /* or 0 */
    struct symbol_match task_entry;
    struct hash_map is_image; /* by module: whether Julia compiled it */
};

void julia_code_init(struct julia_code *code, struct module *internal, struct process *process);
void julia_code_free(struct julia_code *code);
