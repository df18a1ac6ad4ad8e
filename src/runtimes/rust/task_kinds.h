/* tokio makes a table of functions for each type of future that is spawned. DWARF has its layout.
 */
#pragma once

#include "modules/module.h"
#include "values/types.h"

struct task_kind {
    uint64_t vtable;
    uint64_t vtable_offset; /* in the task */
    struct member owner, id, stage;
};

struct task_kinds {
    VECTOR(struct task_kind) list; /* by vtable */
    bool lacks_types;              /* some table was found whose types were not */
};

/* Under the module's guard. */
void tokio_find_task_kinds(struct module *module, struct memory *live, struct task_kinds *kinds);
