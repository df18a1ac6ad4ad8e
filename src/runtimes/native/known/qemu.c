/* QEMU's coroutines. It enters each once with swapcontext, and from then on with siglongjmp. */
#include "runtimes/native/runtime.h"

static void judge(const struct evidence *evidence, struct verdict *verdict)
{
    // The trampoline is a loop: it calls the coroutine's function, and then waits in the pool.
    size_t depth = evidence->trace->frames.count;
    if (depth == 1)
        verdict->state = FIBER_NEW;
    else if (depth == 2 && evidence->calls_verified)
        verdict->is = VERDICT_FINISHED;
}

const struct native_runtime qemu_runtime = {
    .name = "qemu",
    .marker = "qemu_coroutine_switch",
    .families = FAMILY_SETJMP,
    .ignored_families = FAMILY_UCONTEXT,
    .certain = true,
    .judge = judge,
};
