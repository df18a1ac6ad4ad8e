/* Where things are in each release of CPython. */
#pragma once

#include "modules/module_set.h"
#include "remote/record.h"
#include "runtimes/runtime.h"

enum py_field {
    RUNTIME_INTERPRETERS,
    RUNTIME_GIL,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    INTERPRETER_MODULES,
    INTERPRETER_GIL,
    GIL_HOLDER,
    GIL_LOCKED,
    GIL_SWITCHES,
    GIL_FUTEXES, /* its two conditions and two mutexes */

    STATE_NEXT,
    STATE_INTERPRETER,
    STATE_FRAME,
    STATE_C_FRAME,
    STATE_PTHREAD,
    STATE_TID,
    C_FRAME_CURRENT,
    C_FRAME_PREVIOUS,

    /* A call is a PyFrameObject up to 3.10, and then a _PyInterpreterFrame. */
    CALL_PREVIOUS,
    CALL_CODE,
    CALL_GLOBALS,
    CALL_POSITION,
    CALL_OWNER,
    CALL_IS_ENTRY,
    CALL_COPY_INDEX,
    CALL_TOP,
    CALL_TOP_INDEX,
    CALL_STATE,
    CALL_BLOCK_COUNT,
    CALL_GENERATOR,
    CALL_BLOCKS,
    CALL_SLOTS,
    FRAME_OBJECT_CALL,

    CODE_FILE,
    CODE_NAME,
    CODE_FIRST_LINE,
    CODE_LINES,
    CODE_HANDLERS,
    CODE_BYTES_OBJECT,
    CODE_BYTECODE,
    CODE_COPIES,
    CODE_FIRST_TRACEABLE,
    CODE_STACK_SIZE,
    CODE_VARIABLES,
    CODE_CELL_VARIABLES,
    CODE_FREE_VARIABLES,

    GENERATOR_FRAME_OBJECT,
    GENERATOR_CALL,
    GENERATOR_STATE,
    GENERATOR_NAME,

    OBJECT_TYPE,
    OBJECT_SIZE,
    OBJECT_FIRST,  /* the first word after the header */
    OBJECT_SECOND, /* a method's self, a descriptor's name, an RLock's owner */
    TYPE_NAME,
    TYPE_SIZE,
    TYPE_FLAGS,
    TYPE_BASE,
    TYPE_DICT,
    TYPE_DICT_OFFSET,
    TYPE_MRO,
    TYPE_SUBCLASSES,
    TYPE_SHARED_KEYS,
    BYTES_DATA,
    INTEGER_DIGITS,
    TUPLE_ITEMS,
    LIST_ITEMS,
    SET_MASK,
    SET_TABLE,
    DICT_KEYS,
    DICT_VALUES,
    FUNCTION_CODE,
    FUNCTION_NAME,
    STRING_WIDTH,
    STRING_IS_COMPACT,
    STRING_IS_ASCII,
    STRING_ASCII_DATA,
    STRING_DATA,
    KEYS_SIZE,
    KEYS_INDEX_LOG,
    KEYS_KIND,
    KEYS_COUNT,
    KEYS_INDEX,
    VALUES_ARE_VALID,
    VALUES_ITEMS,

    FUTURE_STATE,
    FUTURE_END,
    TASK_AWAITED, /* its coroutine and its name follow */
    PY_FIELD_COUNT,
};

struct py_build {
    struct layout layout;
    unsigned minor;
    bool is_free_threaded;
    struct module *module;
    uint64_t runtime;         /* _PyRuntime */
    struct symbol_match eval; /* the interpreter's loop */
};

/* Its facts are a struct py_build. */
bool py_load(struct binary *binary, struct process *process);
