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

#define PY_TYPE_IS_DICT (1U << 29)

struct py_build {
    struct layout layout;
    unsigned minor;
    bool is_free_threaded;
    struct module *module;
    uint64_t runtime;         /* _PyRuntime, which 3.6 lacks */
    uint64_t interpreters;    /* the word that points to the first */
    uint64_t running_state;   /* in 3.6, the word that points to the GIL's holder; else 0 */
    struct symbol_match eval; /* the interpreter's loop */
};

/* Its facts are a struct py_build. */
bool py_load(struct binary *binary, struct process *process);
