/* Which PHP is loaded, and where the members of its structs are. */
#pragma once

#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"
#include "tasks/interpreter_runs.h"

enum php_field {
    GLOBALS_CURRENT_FRAME,
    FRAME_INSTRUCTION,
    FRAME_FUNCTION,
    FRAME_THIS,
    FRAME_IS_TOP,
    FRAME_CALLER,
    INSTRUCTION_LINE,
    FUNCTION_KIND,
    FUNCTION_NAME,
    FUNCTION_CLASS,
    FUNCTION_LENGTH,
    FUNCTION_INSTRUCTIONS,
    FUNCTION_FILE,
    CLASS_NAME,
    STRING_TYPE,
    STRING_BYTES,
    OBJECT_CLASS,
    GENERATOR_FRAME,
    GENERATOR_DELEGATE,
    FIBER_HANDLE,
    FIBER_KIND,
    FIBER_FRAME,
    FIBER_BOTTOM,
    PHP_FIELD_COUNT,
};

struct php_build {
    struct interpreter_loop loop;
    uint64_t globals;
    struct layout layout;
};

/* Its facts are a struct php_build. */
bool php_load(struct binary *binary, struct process *process);
