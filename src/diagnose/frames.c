#include "diagnose/frames.h"

#include "report/describe.h"

const struct report_frame *first_signal_frame(const struct report_stack *stack)
{
    VECTOR_EACH (frame, &stack->frames) {
        if (frame->signal_frame)
            return frame;
    }
    return NULL;
}

static bool has_prefix_in(const char *string, const char *const *prefixes)
{
    for (; string && *prefixes; prefixes++) {
        if (starts_with(string, *prefixes))
            return true;
    }
    return false;
}

/* Julia gives the files of Base relative paths, and those of programs absolute ones. */
static bool is_julia_library(const char *file)
{
    return file && ends_with(file, ".jl") && (file[0] != '/' || strstr(file, "/share/julia/"));
}

bool is_system_frame(const struct report_process *process, const struct report_frame *frame)
{
    static const char *const modules[] = {
        "libc.so", "libc-2.",    "libpthread", "libdl",    "ld-",     "libgcc_s", "libstdc++",
        "libc++",  "linux-vdso", "[vdso]",     "libjulia", "libm.so", NULL};
    // These are inlined into the program, or linked into it.
    static const char *const functions[] = {
        "__", "_IO_", "_dl_", "_int_", "pthread_", "std::", "core::", "stackdump_fiber_", NULL};
    static const char *const files[] = {"/usr/include/", "/usr/lib/gcc/", "/rustc/", NULL};
    return frame->plumbing || is_julia_library(frame->file) || frame->signal_frame ||
           has_prefix_in(frame_home(process, frame), modules) ||
           has_prefix_in(frame->function, functions) || has_prefix_in(frame->file, files);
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
