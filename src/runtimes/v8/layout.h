/* Which V8 is loaded, where the members of its objects are, and how it numbers their types. */
#pragma once

#include "base/text.h"
#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"

enum v8_field {
#define FIELD FIELD_NAME
#include "runtimes/v8/fields.def"
    V8_FIELD_COUNT,
};

enum v8_type {
#define FIELD FIELD_NAME
#include "runtimes/v8/types.def"
    V8_TYPE_COUNT,
};

struct v8_build {
    struct module *module;
    struct layout layout;
    struct layout types;
    const char *operand_counts; /* a digit for each operation of a translation */
};

/* V8 maps its built-in routines again beside the generated code of each thread. */
static inline bool v8_is_copy(const struct module *module, const struct module *other)
{
    return other && other != module && other->inode == module->inode &&
           same_string(other->path, module->path);
}

/* Its facts are a struct v8_build. */
bool v8_load(struct binary *binary, struct process *process);
