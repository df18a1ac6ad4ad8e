#include "report/frame_roles.h"

#include "modules/libc.h"
#include "runtimes/known_names.h"

enum frame_role frame_role_of(const struct report_process *process,
                              const struct report_frame *frame)
{
    // These are inlined into the program, or linked into it.
    static const char *const functions[] = {"__*",       "_IO_*",  "_dl_*",  "_int_*",
                                            "pthread_*", "std::*", "_start", "stackdump_fiber_*",
                                            NULL};
    static const char *const files[] = {"/usr/include/*", "/usr/lib/gcc/*", "*/include/c++/*",
                                        NULL};
    struct frame_names names = report_frame_names(process, frame);
    bool is_script = frame_is_script(frame);
    if (frame->signal_frame || is_toolchain_file(names.module) || is_system_frame(&names) ||
        (!is_script && string_matches(frame->function, functions)) ||
        string_matches(frame->file, files))
        return FRAME_LIBC;
    if (is_script_runner(&names))
        return FRAME_LIBRARY;
    if (frame->plumbing || is_runtime_frame(&names))
        return FRAME_RUNTIME;
    if (package_of_frame(&names).name)
        return FRAME_LIBRARY;
    // A library with source lines is likely to be the user's, wherever it is installed.
    bool is_installed = string_matches(names.module, LIST("/lib*/lib*.so*", "/usr/lib*/lib*.so*"));
    return is_well_known_library(names.module) || (is_installed && !frame->file) ? FRAME_LIBRARY
                                                                                 : FRAME_OWN;
}

const struct report_frame *first_signal_frame(const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames)
        if (frame->signal_frame)
            return frame;
    return NULL;
}

const struct report_frame *first_own_frame(const struct report_stack *stack,
                                           const struct report_frame *from)
{
    const struct report_frame *library = NULL;
    VECTOR_EACH (frame, &stack->frames) {
        if (frame >= from && frame->role == FRAME_OWN)
            return frame;
        if (frame >= from && frame->role == FRAME_LIBRARY && !library)
            library = frame;
    }
    return library;
}

const struct report_frame *telling_frame_from(const struct report_stack *stack,
                                              const struct report_frame *from)
{
    const struct report_frame *own = first_own_frame(stack, from);
    // Without a line, any name beats an address.
    VECTOR_EACH (frame, &stack->frames)
        if (own && !own->file && frame >= own && frame->role <= own->role && frame->function)
            return frame;
    return own;
}

const struct report_frame *library_call_of(const struct report_stack *stack,
                                           const struct report_frame *own)
{
    for (const struct report_frame *frame = own;
         own->role == FRAME_OWN && frame-- > stack->frames.items;) {
        // Between a script and what it calls lies its interpreter.
        bool is_alike =
            frame->role == FRAME_LIBRARY || (frame->role == FRAME_RUNTIME && frame->origin);
        if (is_alike && frame->function && !frame->plumbing &&
            !is_script_runner(&(struct frame_names){frame->function}))
            return frame;
        if (frame->role == FRAME_OWN)
            break;
    }
    return NULL;
}

struct source_place place_of_frame(const struct report_stack *stack,
                                   const struct report_frame *frame)
{
    const struct report_frame *whole = frame;
    while (whole && whole->inlined && whole < vector_last(&stack->frames))
        whole++;
    return !frame ? (struct source_place){0}
           : whole->role == FRAME_LIBC
               ? (struct source_place){whole->symbol ?: whole->function}
               : (struct source_place){frame->function, frame->file, frame->line};
}

size_t depth_in_code(const struct report_stack *stack)
{
    size_t depth = 0;
    VECTOR_EACH (frame, &stack->frames)
        depth += frame->role < FRAME_RUNTIME;
    return depth;
}
