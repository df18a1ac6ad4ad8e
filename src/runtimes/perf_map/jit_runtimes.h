/* The runtimes that are known to compile code into anonymous memory and to write perf maps. */
#pragma once

#include "modules/module_set.h"

struct jit_runtime {
    const char *name;
    const char *library; /* how its file name starts */
    const char *export;  /* a symbol of a program that has it linked in, or NULL */
    bool keeps_frame_pointers;
    const char *remedy; /* completes "for names, ..." */
};

/* NULL if the process has none, or several, whose code cannot be told apart. */
const struct jit_runtime *jit_runtime_find(const struct module_set *modules);
