/* Code objects: their names, lines and exception handlers. Offsets are in bytes of bytecode. */
#pragma once

#include "runtimes/python/objects.h"

struct py_code {
    uint64_t address;
    const char *name; /* qualified from 3.11 on; before that, see qualified_names.h */
    const char *file;
    const char *library_file; /* its path within the standard library, or NULL */
    uint64_t identity;        /* a hash that tells it from another code at the same address */
    unsigned first_line;
    uint64_t size;
    uint64_t first_traceable; /* before this offset a frame is still being set up */
    size_t variable_count;    /* a frame's slots are its variables, and then its stack of values */
    size_t slot_count;
    struct span lines, handlers;
    bool was_qualified;
    const struct wait_form *form; /* the wait that it is, as last worked out for form_name */
    const char *form_name;
};

/* NULL if it is no sound code object. */
struct py_code *py_code_at(struct py_heap *heap, uint64_t address);
/* 0 for an instruction that has no line. */
unsigned py_code_line(const struct py_code *code, unsigned minor, uint64_t offset);
/* From 3.11 on: how many values stay on the stack if the instruction raises an exception. */
size_t py_code_protected_depth(const struct py_code *code, uint64_t offset);
const char *py_code_variable(struct py_heap *heap, const struct py_code *code, size_t slot);
