/* Boost.Context, and Boost.Fiber on top of it. Resuming a context takes its handle away. */
#include "runtimes/stack_search/known/library.h"

/* boost::fibers::context of 1.74, which stands just above its stack and holds the handle. */
enum { TERMINATED = 28, READY_HOOK = 160, HANDLE = 208, TYPE = 224, POLICY = 228, SIZE = 232 };
enum { TYPE_DISPATCHER = 4, TYPE_WORKER = 8, LAST_POLICY = 1, FARTHEST_FROM_STACK = 4096 };

/* False if the handle is in no such object, or in another version's. */
static bool judge_by_fields(const struct candidate *candidate, struct verdict *verdict)
{
    uint8_t object[SIZE];
    if (candidate->handle - candidate->trace->base > FARTHEST_FROM_STACK ||
        !memory_read(candidate->memory, candidate->handle - HANDLE, object, sizeof(object)))
        return false;
    uint64_t vtable, next_ready;
    uint32_t type, policy;
    memcpy(&vtable, object, sizeof(vtable));
    memcpy(&next_ready, object + READY_HOOK, sizeof(next_ready));
    memcpy(&type, object + TYPE, sizeof(type));
    memcpy(&policy, object + POLICY, sizeof(policy));
    if (!module_set_find(candidate->modules, vtable) || policy > LAST_POLICY ||
        object[TERMINATED] > 1 || (type != TYPE_DISPATCHER && type != TYPE_WORKER))
        return false;

    if (object[TERMINATED])
        verdict->is = VERDICT_FINISHED;
    if (next_ready)
        verdict->state = FIBER_RUNNABLE;
    if (type == TYPE_DISPATCHER)
        verdict->name = "dispatcher";
    return true;
}

static void judge(const struct candidate *candidate, struct verdict *verdict)
{
    // The entry function's last act is to have its stack freed from the other side.
    if (candidate->routine->calls_on_top && candidate->trace->frames.count == 1)
        verdict->is = VERDICT_FINISHED;
    if (judge_by_fields(candidate, verdict))
        return;
    // A fiber that has ended stays parked until it is joined.
    VECTOR_EACH (frame, &candidate->trace->frames)
        if (trace_frame_address(frame) - candidate->landmark < candidate->landmark_size)
            verdict->is = VERDICT_FINISHED;
}

const struct fiber_library boost_library = {
    .name = "boost",
    .families = FAMILY_FCONTEXT,
    .landmark = "_ZN5boost6fibers7context9terminateEv",
    .certain = true,
    .judge = judge,
};
