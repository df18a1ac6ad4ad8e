/* Which PHP is loaded, and where the members of its structs are. */
#pragma once

#include "modules/module_set.h"
#include "remote/record.h"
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

enum php_type { PHP_STRING = 6, PHP_ARRAY };

/* Of anything whose references are counted. */
static inline unsigned php_type_of(const struct remote *remote, uint64_t counted)
{
    return remote_get(remote, counted, COUNTED_TYPE) & 0xf;
}

/* Its facts are a struct php_build. */
bool php_load(struct binary *binary, struct process *process);
