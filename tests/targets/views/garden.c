/* Something of everything that a format must show: shared callers, recursion, fibers, markup. */
#include "target.h"

#include <ucontext.h>

enum { WORKERS = 3, FIBERS = 4, DEPTH = 50, STACK_SIZE = 64 * 1024 };

static volatile int keep_going = 1;
static ucontext_t scheduler, fibers[FIBERS], *starting;

static FRAME void park(void)
{
    while (keep_going)
        pause();
}

static FRAME void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        park();
    KEEP_FRAME();
}

static FRAME void idle(void)
{
    park();
    KEEP_FRAME();
}

static void *work(void *deep)
{
    if (deep)
        descend(DEPTH);
    else
        idle();
    KEEP_FRAME();
    return NULL;
}

static FRAME void fiber_body(void)
{
    CHECK(swapcontext(starting, &scheduler) == 0);
}

/* A test renames this function. */
static FRAME void *marked_up(void *unused)
{
    park();
    return unused;
}

int main(void)
{
    for (starting = fibers; starting < fibers + FIBERS; starting++) {
        CHECK(getcontext(starting) == 0);
        starting->uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
        makecontext(starting, fiber_body, 0);
        CHECK(swapcontext(&scheduler, starting) == 0);
    }
    for (int i = 0; i < WORKERS; i++)
        start_thread("worker", work, NULL);
    start_thread("deep", work, "deep");
    start_thread("<b>\033[1m\n#1 x;", marked_up, NULL);
    say_ready();
    park();
    return 0;
}
