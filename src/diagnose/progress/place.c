#include "diagnose/progress/place.h"

#include "base/hash_map.h"
#include "base/text.h"

static bool is_system_frame(const struct report_process *process, const struct report_frame *frame)
{
    static const char *const libraries[] = {
        "[vdso]",  "linux-vdso", "libc.so", "libc-",     "libpthread",
        "libm.so", "ld-linux",   "ld-musl", "libstdc++", "libc++",
    };
    if (frame->plumbing ||
        (frame->inlined && frame->file && starts_with(frame->file, "/usr/include/")))
        return true;
    if (frame->module == NO_MODULE || !process->modules.items[frame->module].path)
        return false;
    const char *name = path_basename(process->modules.items[frame->module].path);
    for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
        if (starts_with(name, libraries[i]))
            return true;
    return false;
}

/* 0 if there is none. */
static size_t first_own_frame(const struct report_process *process,
                              const struct report_stack *stack, bool inlined_too)
{
    VECTOR_EACH (frame, &stack->frames)
        if ((inlined_too || !frame->inlined) && !is_system_frame(process, frame))
            return (size_t)(frame - stack->frames.items);
    return 0;
}

static uint64_t hash_frames(uint64_t hash, const struct report_stack *stack, size_t first)
{
    for (size_t i = first; i < stack->frames.count; i++) {
        const struct report_frame *frame = &stack->frames.items[i];
        // Inlined frames come and go with the debug files.
        if (!frame->pc)
            hash = hash_string(hash_mix(hash, frame->line), frame->function);
        else if (!frame->inlined)
            hash = hash_mix(hash, frame->pc);
        if (frame->repeat_times)
            hash = hash_mix(hash, frame->repeat_times);
    }
    return hash;
}

struct place place_of(const struct report_process *process, const struct report_stack *stack)
{
    enum { NEARBY_CODE = 256 };
    if (!stack->frames.count)
        return (struct place){0};
    size_t own = first_own_frame(process, stack, false);
    const struct report_frame *frame = &stack->frames.items[own];
    uint64_t function = frame->function ? hash_string(1, frame->function)
                                        : hash_mix(1, align_down(frame->pc, NEARBY_CODE));
    return (struct place){hash_frames(1, stack, 0), hash_frames(function, stack, own + 1)};
}

const char *place_name(const struct report_process *process, const struct report_stack *stack,
                       bool inlined_too)
{
    if (!stack->frames.count)
        return NULL;
    return stack->frames.items[first_own_frame(process, stack, inlined_too)].function;
}
