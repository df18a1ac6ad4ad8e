#pragma once

#include "base/arena.h"

/* A C++, Rust or D symbol as its source name, and any other as it is; without @VERSION. */
const char *demangle(struct arena *arena, const char *symbol);
/* The same without a C++ function's parameters, as DWARF would name it. */
const char *demangle_name(struct arena *arena, const char *symbol);
