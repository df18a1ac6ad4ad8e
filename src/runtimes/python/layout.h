/* Where things are in each release of CPython. */
#pragma once

#include "modules/module_set.h"
#include "remote/record.h"
#include "runtimes/runtime.h"

enum py_field {
#define FIELD FIELD_NAME
#include "runtimes/python/fields.def"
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
