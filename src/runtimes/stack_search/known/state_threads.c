/* State Threads. One that has ended is pooled as it was, parked in st_thread_exit. */
#include "runtimes/stack_search/known/library.h"

static void judge(const struct candidate *candidate, struct verdict *verdict)
{
    if (candidate->trace->frames.items[0].pc - 1 - candidate->landmark < candidate->landmark_size)
        verdict->is = VERDICT_FINISHED;
}

const struct fiber_library state_threads_library = {
    .name = "state_threads",
    .marker = "st_thread_create",
    .families = FAMILY_SETJMP,
    .has_own_routines = true,
    .landmark = "st_thread_exit",
    .certain = true,
    .judge = judge,
};
