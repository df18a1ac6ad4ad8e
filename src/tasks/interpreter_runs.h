/* What native frames and registers tell about the interpreter that runs in them. */
#pragma once

#include "modules/module.h"
#include "snapshot/snapshot.h"
#include "unwind/trace.h"

/* The function that is entered each time that native code calls a script. That is one run. */
struct interpreter_loop {
    struct module *module;
    struct symbol_match symbol; /* of size 0 if it is not known */
};

/*
 * An anchor (splice.h) for each run that a script's records show, innermost first, for the caller
 * to free. If the trace has another number of them, all go to the innermost.
 */
uint64_t *anchors_of_runs(const struct interpreter_loop *loop, const struct trace *trace,
                          size_t count);
bool trace_is_in_loop(const struct trace *trace, const struct interpreter_loop *loop);
