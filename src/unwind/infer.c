#include "unwind/infer.h"

#include "unwind/calls.h"
#include "unwind/step.h"

enum step step_by_inference(struct walk *walk, struct site *site, struct cursor *cursor)
{
    struct cursor caller = *cursor;
    if (site->kind != SITE_NO_RULE || step_by_frame_pointer(walk, &caller) != STEP_DONE ||
        !is_return_address(walk->unwinder, caller.registers.pc))
        return STEP_NO_RULE;
    *cursor = caller;
    return STEP_DONE;
}
