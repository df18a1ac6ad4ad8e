/* Which PHP is loaded, and where the members of its structs are. */
#pragma once

#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"
#include "tasks/interpreter_runs.h"

enum php_field {
#define FIELD FIELD_NAME
#include "runtimes/php/fields.def"
    PHP_FIELD_COUNT,
};

struct php_build {
    struct interpreter_loop loop;
    uint64_t globals;
    struct layout layout;
};

/* Its facts are a struct php_build. */
bool php_load(struct binary *binary, struct process *process);
