/* Tarantool's fibers. Those that have ended wait in a pool, in fiber_loop. */
#include "runtimes/stack_search/known/library.h"

/* struct task of 2.6, which starts with the handle. */
enum { STACK = 16, STACK_SIZE = 32, ID = 100, FLAGS = 104, NAME = 328, INLINE_NAME = 336 };
enum { INLINE_NAME_SIZE = 40, IS_READY = 8, LOOP_DEPTH = 2 };

static uint64_t field(const struct candidate *candidate, unsigned offset)
{
    uint64_t value;
    return memory_read_u64(candidate->memory, candidate->handle + offset, &value) ? value : 0;
}

static void judge(const struct candidate *candidate, struct verdict *verdict)
{
    bool is_idle = candidate->trace->frames.count <= LOOP_DEPTH;
    uint64_t sp = candidate->trace->frames.items[0].sp;
    verdict->certain = sp - field(candidate, STACK) < field(candidate, STACK_SIZE);

    // A name that is stored in the struct shows that the rest is laid out as we expect.
    if (!verdict->certain || field(candidate, NAME) != candidate->handle + INLINE_NAME) {
        verdict->is = is_idle ? VERDICT_NOT_BY_THIS_HANDLE : VERDICT_ALIVE;
        return;
    }
    char name[INLINE_NAME_SIZE];
    if (memory_read_string(candidate->memory, candidate->handle + INLINE_NAME, name, sizeof(name)))
        verdict->name = name[0] ? arena_strdup(candidate->arena, name) : NULL;
    if ((uint32_t)field(candidate, ID) == 0)
        verdict->is = VERDICT_FINISHED;
    else if (is_idle)
        verdict->state = FIBER_NEW;
    else if (field(candidate, FLAGS) & IS_READY)
        verdict->state = FIBER_RUNNABLE;
}

const struct fiber_library tarantool_library = {
    .name = "tarantool",
    .marker = "fiber_yield_timeout",
    .families = FAMILY_ON_STACK,
    .has_own_routines = true,
    .certain = true,
    .judge = judge,
};
