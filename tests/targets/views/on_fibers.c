/* Two threads that have each left their own stack for a fiber, and sleep there. */
#include "target.h"

#include <ucontext.h>

#define STACK_SIZE (64 << 10)

static volatile int keep_going = 1;

static FRAME void fiber_body(void)
{
    while (keep_going)
        pause();
}

static FRAME void *run_scheduler(void *unused)
{
    ucontext_t scheduler, fiber;
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&fiber, fiber_body, 0);
    CHECK(swapcontext(&scheduler, &fiber) == 0);
    return unused;
}

int main(void)
{
    start_thread("host", run_scheduler, NULL);
    start_thread("host", run_scheduler, NULL);
    say_ready();
    while (keep_going)
        pause();
    return 0;
}
