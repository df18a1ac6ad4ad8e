/* Parks 8 fibers in `parked`, on stacks in shared memory: half nameless, half from a memfd. */
#include "target.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { FIBERS = 8, STACK_SIZE = 1 << 16 };
static ucontext_t scheduler, fibers[FIBERS];

FRAME static void parked(int number)
{
    swapcontext(&fibers[number], &scheduler);
    KEEP_FRAME();
}

FRAME static void start_fiber(int number)
{
    int fd = number % 2 ? memfd_create("stack", 0) : -1;
    CHECK(fd < 0 || ftruncate(fd, STACK_SIZE) == 0);
    ucontext_t *fiber = &fibers[number];
    getcontext(fiber);
    fiber->uc_stack.ss_size = STACK_SIZE;
    fiber->uc_stack.ss_sp = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    makecontext(fiber, (void (*)(void))parked, 1, number);
    swapcontext(&scheduler, fiber);
}

int main(void)
{
    for (int i = 0; i < FIBERS; i++)
        start_fiber(i);
    say_ready();
    pause();
}
