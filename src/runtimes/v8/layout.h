/* Which V8 is loaded, where the members of its objects are, and how it numbers their types. */
#pragma once

#include "base/text.h"
#include "modules/module_set.h"
#include "remote/layout.h"
#include "runtimes/runtime.h"

enum v8_field {
    OBJECT_MAP,
    MAP_TYPE,
    ARRAY_LENGTH,
    ARRAY_ITEMS,
    STRING_LENGTH,
    STRING_CHARACTERS,
    STRING_FIRST, /* the string that a thin, a sliced or a joined one refers to */
    STRING_SECOND,
    STRING_OFFSET,
    STRING_EXTERNAL,
    FUNCTION_SHARED,
    SHARED_DATA,
    SHARED_NAME,
    SHARED_SCRIPT,
    WRAPPED_OBJECT, /* of InterpreterData and of SharedFunctionInfoWrapper */
    DEBUG_INFO_SCRIPT,
    SCOPE_LOCAL_COUNT,
    SCOPE_LOCALS,
    SCRIPT_SOURCE,
    SCRIPT_NAME,
    SCRIPT_FIRST_LINE,
    BYTECODE_POSITIONS,
    BYTECODE_BYTES,
    STREAM_CODE,
    CODE_DATA, /* the bytecode of baseline code, and what optimized code needs to be undone */
    CODE_POSITIONS,
    CODE_STREAM,
    CODE_START,
    CODE_KIND,
    CODE_SIZE,
    OPTIMIZED_LITERALS,
    OPTIMIZED_SHARED,
    OPTIMIZED_INLININGS,
    OPTIMIZED_EXITS,
    OPTIMIZED_TRANSLATIONS,
    OPTIMIZED_FIRST_TRANSLATION, /* its offset in those; each exit has three such words */
    SAFEPOINT_COUNT,
    SAFEPOINT_SIZES,
    TURBOFAN_SAFEPOINTS,
    MAGLEV_SAFEPOINTS,
    KIND_BASELINE, /* a constant. Maglev's is the next, and then comes Turbofan's. */
    V8_FIELD_COUNT,
};

enum v8_type {
    TYPE_BYTE_ARRAY,
    TYPE_TRUSTED_BYTE_ARRAY,
    TYPE_BYTECODE,
    TYPE_CODE,
    TYPE_DEBUG_INFO,
    TYPE_STREAM,
    TYPE_INTERPRETER_DATA,
    TYPE_MAP,
    TYPE_ODDBALL, /* undefined and its like */
    TYPE_SCOPE,
    TYPE_SCRIPT,
    TYPE_SHARED,
    TYPE_SHARED_WRAPPER,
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
