/* Fibers that publish what they wait for. The first two each hold the other's lock. */
#include "scene.h"

#include <stackdump/registry.h>
#include <ucontext.h>

static struct fiber {
    struct stackdump_fiber record;
    ucontext_t context;
    char stack[65536];
} fibers[3];

static struct stackdump_registry registry;
static ucontext_t scheduler;
static uint64_t owners[2] = {1, 2};

static FRAME void acquire(int index)
{
    struct fiber *self = &fibers[index];
    int lock = index != 1;
    int is_odd_one = index == 1;
    stackdump_fiber_resume(&self->record);
    stackdump_fiber_wait(&self->record, "mutex", &owners[lock], lock ? "right" : "left",
                         &owners[lock],
                         is_odd_one && variant_is("timed") ? STACKDUMP_WAIT_TIMED : 0);
    STACKDUMP_FIBER_SUSPEND(&self->record, STACKDUMP_FIBER_PARKED);
    swapcontext(&self->context, &scheduler);
    KEEP_FRAME();
}

static void cycle(void)
{
    static const char *const names[] = {"first", "second", "third"};
    stackdump_registry_open(&registry, "toy");
    for (int i = 0; i < 3; i++) {
        struct fiber *fiber = &fibers[i];
        getcontext(&fiber->context);
        fiber->context.uc_stack = (stack_t){fiber->stack, 0, sizeof(fiber->stack)};
        makecontext(&fiber->context, (void (*)(void))acquire, 1, i);
        stackdump_fiber_add(&registry, &fiber->record, i + 1, names[i], fiber->stack,
                            sizeof(fiber->stack));
        swapcontext(&scheduler, &fiber->context);
    }
    if (variant_is("woken"))
        stackdump_fiber_set_state(&fibers[1].record, STACKDUMP_FIBER_RUNNABLE);
    if (variant_is("failed"))
        stackdump_fiber_set_state(&fibers[1].record, STACKDUMP_FIBER_FAILED);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"cycle", cycle}, {NULL}};
    return play_scene(scenes, argc, argv);
}
