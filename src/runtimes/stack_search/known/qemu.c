/* QEMU's coroutines. It enters each once with swapcontext, and from then on with siglongjmp. */
#include "runtimes/stack_search/known/library.h"

static void judge(const struct candidate *candidate, struct verdict *verdict)
{
    // The trampoline is a loop: it calls the coroutine's function, and then waits in the pool.
    size_t depth = candidate->trace->frames.count;
    if (depth == 1)
        verdict->state = FIBER_NEW;
    else if (depth == 2 && candidate->calls_verified)
        verdict->is = VERDICT_FINISHED;
}

const struct fiber_library qemu_library = {
    .name = "qemu",
    .marker = "qemu_coroutine_switch",
    .families = FAMILY_SETJMP,
    .ignored_families = FAMILY_UCONTEXT,
    .certain = true,
    .judge = judge,
};
