#include "diagnose/frames.h"
#include "modules/libc.h"
#include "runtimes/known_names.h"

const struct report_frame *first_signal_frame(const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames) {
        if (frame->signal_frame)
            return frame;
    }
    return NULL;
}

bool is_system_frame(const struct report_process *process, const struct report_frame *frame)
{
    // These are inlined into the program, or linked into it.
    static const char *const functions[] = {"__*",       "_IO_*",  "_dl_*",   "_int_*",
                                            "pthread_*", "std::*", "core::*", "stackdump_fiber_*",
                                            NULL};
    static const char *const files[] = {"/usr/include/*", "/usr/lib/gcc/*", "/rustc/*", NULL};
    struct frame_names names = report_frame_names(process, frame);
    return frame->plumbing || frame->signal_frame || is_toolchain_file(names.module) ||
           string_matches(frame->function, functions) || string_matches(frame->file, files) ||
           is_runtime_frame(&names);
}

const struct report_frame *first_own_frame(const struct report_process *process,
                                           const struct report_stack *stack,
                                           const struct report_frame *from)
{
    VECTOR_EACH (frame, &stack->frames) {
        if (frame >= from && !is_system_frame(process, frame))
            return frame;
    }
    return NULL;
}
