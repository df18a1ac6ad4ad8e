/* The frame that YJIT's code runs in. It has no unwind tables. */
#pragma once

#include "runtimes/runtime.h"

struct ruby_jit {
    struct code_source source;
    const struct module_set *modules;
    const struct maps *maps;
    const struct module *ruby;
    struct unwinder *unwinder;
    struct hash_map addresses; /* that have turned out to be in its code */
};

struct code_source *ruby_jit_init(struct ruby_jit *jit, const struct process *process,
                                  const struct module *ruby, struct unwinder *unwinder);
void ruby_jit_free(struct ruby_jit *jit);
