/* Tells the standard library's source files from those of packages and of the program. */
#pragma once

#include "runtimes/runtime.h"

#define PY_LABEL "python"

/* A file's path within the standard library, as in "asyncio/tasks.py"; or NULL. */
const char *py_library_file(const char *file);

/* For struct runtime_info. */
bool py_frame_is_library(const struct frame_names *frame);
struct package py_frame_package(const struct frame_names *frame);
bool py_frame_is_public(const struct frame_names *frame);
