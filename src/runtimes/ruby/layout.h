/* Which Ruby is loaded, and where the members of its structs are. */
#pragma once

#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"
#include "snapshot/memory.h"
#include "tasks/interpreter_runs.h"

enum ruby_field {
#define FIELD FIELD_NAME
#include "runtimes/ruby/fields.def"
    RUBY_FIELD_COUNT,
};

struct ruby_build {
    struct interpreter_loop loop;
    uint64_t vm_pointer;
    struct layout layout;
};

/* Its facts are a struct ruby_build. */
bool ruby_load(struct binary *binary, struct process *process);
