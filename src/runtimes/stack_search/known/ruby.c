/* Ruby's Fiber. One that has ended keeps its stack and its handle until it is collected. */
#include "runtimes/stack_search/known/library.h"

/* In rb_fiber_t, a word of bit fields precedes the handle, and the stack's extent follows it. */
enum { STATUS_BITS = 3, RESUMED = 1, SUSPENDED = 2, TERMINATED = 3, ALL_FLAGS = 0xff };
enum { WORDS_AFTER_HANDLE = 6 };

/* Where `base`, `current` and `size` stand depends on the version and the build. */
static bool describes_stack(const struct candidate *candidate)
{
    uint64_t words[WORDS_AFTER_HANDLE], sp = candidate->trace->frames.items[0].sp;
    if (!memory_read(candidate->memory, candidate->handle + sizeof(uint64_t), words, sizeof(words)))
        return false;
    for (size_t base = 0; base + 2 < ARRAY_SIZE(words); base++)
        if (sp - words[base] < words[base + 2] && words[base + 2] <= GIB)
            return true;
    return false;
}

static void judge(const struct candidate *candidate, struct verdict *verdict)
{
    uint32_t flags = 0;
    memory_read_u32(candidate->memory, candidate->handle - sizeof(uint64_t), &flags);
    unsigned status = flags & STATUS_BITS;
    // The stack of a fiber that has ended may be another's by now, with the very same handle.
    if (flags > ALL_FLAGS || (status != SUSPENDED && status != RESUMED) ||
        !describes_stack(candidate))
        verdict->is = VERDICT_NOT_BY_THIS_HANDLE;
    else if (status == RESUMED)
        verdict->state = FIBER_RUNNABLE; // The switch to it has begun.
}

const struct fiber_library ruby_library = {
    .name = "ruby",
    .marker = "rb_fiber_resume",
    .families = FAMILY_ON_STACK,
    .has_own_routines = true,
    .certain = true,
    .judge = judge,
};
