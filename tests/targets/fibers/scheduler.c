/*
 * scheduler FIBERS THREADS MODE: fibers that move between threads.
 *   park    each runs for a while, and then all threads rest
 *   birth   then it stops itself, and when continued starts one more
 *   switch  they run for ever
 *   churn   besides, each is soon replaced by a new one, in memory that was in use for other things
 */
#include "switches.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { STACK_SIZE = 16 * 1024, SPARE_STACKS = 3000, ROUNDS = 3, SWITCHES_PER_BIRTH = 20 };
enum { OTHER_DATA = 20 << 20 }; /* too much to be copied just in case */

#ifdef MANY_FUNCTIONS
/* More unwind rules than detection will read. */
__asm__(".pushsection .text\n.rept 110000\n.cfi_startproc\n.fill 12, 1, 0xcc\n.cfi_endproc\n.endr\n"
        ".popsection");
#endif
#ifdef PADDED
/* Too much code to read it all, between the switch routine and the libraries. */
__asm__(".pushsection .text\n.cfi_startproc\n.fill 8 << 20, 1, 0xcc\n.cfi_endproc\n.popsection");
#endif

struct fiber {
    context context;
    context *scheduler;
    char *stack;
    unsigned turns;
};

static struct slot {
    atomic_flag taken;
    struct fiber *fiber;
} * slots;

static size_t fiber_count, stack_count;
static char *stacks;
static atomic_flag *stack_taken;
static atomic_size_t next_stack, next_slot;
static bool churning;
static _Thread_local struct fiber *starting;

FRAME static void yield(struct fiber *fiber)
{
    context_switch(&fiber->context, fiber->scheduler);
    KEEP_FRAME();
}

FRAME static void descend(struct fiber *fiber, unsigned depth)
{
    volatile char locals[200];
    locals[0] = 0;
    if (depth > 0)
        descend(fiber, depth - 1);
    else
        yield(fiber);
    (void)locals[0];
}

FRAME static void fiber_main(void)
{
    struct fiber *fiber = starting;
    for (;;)
        descend(fiber, fiber_count == 1 ? 0 : 30 - ++fiber->turns * 7 % 30);
}

FRAME static void run(struct fiber *fiber)
{
    context scheduler;
    fiber->scheduler = &scheduler;
    context_switch(&scheduler, &fiber->context);
    KEEP_FRAME();
}

static struct fiber *spawn(void)
{
    size_t index = next_stack++ % stack_count;
    while (atomic_flag_test_and_set(&stack_taken[index]))
        index = next_stack++ % stack_count;
    struct fiber *fiber = starting = calloc(1, sizeof(*fiber));
    CHECK(fiber);
    fiber->stack = stacks + index * STACK_SIZE;
    context_make(&fiber->context, fiber->stack, STACK_SIZE);
    run(fiber);
    return fiber;
}

static void destroy(struct fiber *fiber)
{
    memset(fiber->stack, 'x', STACK_SIZE);
    atomic_flag_clear(&stack_taken[(fiber->stack - stacks) / STACK_SIZE]);
    free(fiber);
}

static void take_turn(void)
{
    size_t turn = next_slot++;
    CHECK(fiber_count > 0);
    struct slot *slot = &slots[turn % fiber_count];
    if (atomic_flag_test_and_set(&slot->taken))
        return;
    if (churning && (turn + turn / fiber_count) % SWITCHES_PER_BIRTH == 0) {
        struct fiber *old = slot->fiber;
        slot->fiber = spawn();
        destroy(old);
    }
    run(slot->fiber);
    atomic_flag_clear(&slot->taken);
}

FRAME static void *work(void *unused)
{
    while (fiber_count == 1)
        run(slots->fiber);
    for (;;)
        take_turn();
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    fiber_count = strtoul(argv[1], NULL, 10);
    churning = strcmp(argv[3], "churn") == 0;
    stack_count = fiber_count + (churning ? SPARE_STACKS : 1);
    size_t size = stack_count * STACK_SIZE + (churning ? OTHER_DATA : 0);
    stacks = malloc(size);
    stack_taken = calloc(stack_count, sizeof(*stack_taken));
    slots = calloc(fiber_count, sizeof(*slots));
    CHECK(stacks && stack_taken && slots);
    memset(stacks, 'x', size);
    for (size_t i = 0; i < fiber_count; i++)
        slots[i].fiber = spawn();
    while (next_slot < ROUNDS * fiber_count)
        take_turn();

    bool rests = strcmp(argv[3], "park") == 0;
    for (long i = strtol(argv[2], NULL, 10); !rests && i > 1; i--)
        start_thread("worker", work, NULL);
    say_ready();
    if (strcmp(argv[3], "birth") == 0 && raise(SIGSTOP) == 0)
        spawn();
    if (!rests)
        work(NULL);
    for (;;)
        pause();
}
