/* A JavaScript function's name, its file, and the lines of its source. */
#pragma once

#include "runtimes/v8/objects.h"

#define NO_POSITION (-1)

struct js_function {
    uint64_t shared; /* its SharedFunctionInfo */
    uint64_t bytecode;
    const char *name;
    struct js_script *script;
    struct span positions; /* of its bytecode in its script */
};

/* NULL unless that is a SharedFunctionInfo with bytecode. Built-in functions have none. */
const struct js_function *js_function_at(struct v8_heap *heap, uint64_t shared);
/* The name with the line that holds this character of the script; no line for NO_POSITION. */
struct code_name js_place(struct v8_heap *heap, const struct js_function *function,
                          int64_t position);
/* The name and first line of a function that has no bytecode yet. All NULL for a built-in one. */
struct code_name js_uncompiled_place(struct v8_heap *heap, uint64_t shared);
