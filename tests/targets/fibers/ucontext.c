/*
 * ucontext fibers in every state, on stacks from every source. Prints "STATE LOW HIGH" for each
 * stack that is alive.
 */
#include "target.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_SIZE = 32 * 1024, EACH = 10, ON_THREAD_STACK = 3 };
enum source { FROM_MALLOC, FROM_MMAP, FROM_STATIC, SOURCES };
enum fate { PARKED, NEW, RETURNED, RETURNED_LATER, FREED, FATES };

struct fiber {
    ucontext_t context;
    ucontext_t *scheduler;
    char *stack;
    enum fate fate;
};

static char static_stacks[2 * FATES * EACH][STACK_SIZE];
static size_t static_stacks_used;
static struct fiber *volatile starting;
static sem_t blocked;

FRAME static void yield(struct fiber *fiber)
{
    CHECK(swapcontext(&fiber->context, fiber->scheduler) == 0);
}

FRAME static void descend(struct fiber *fiber, int depth)
{
    if (depth > 0)
        descend(fiber, depth - 1);
    else
        yield(fiber);
    KEEP_FRAME();
}

FRAME static void wait_for_good(struct fiber *fiber)
{
    yield(fiber);
    KEEP_FRAME();
}

FRAME static void fiber_main(void)
{
    struct fiber *fiber = starting;
    if (fiber->fate == RETURNED)
        return;
    descend(fiber, 20);
    if (fiber->fate != RETURNED_LATER)
        wait_for_good(fiber);
    KEEP_FRAME();
}

FRAME static void block_thread(void)
{
    descend(starting, 3);
    sem_post(&blocked);
    for (;;)
        pause();
}

FRAME static void resume(struct fiber *fiber)
{
    starting = fiber;
    CHECK(swapcontext(fiber->scheduler, &fiber->context) == 0);
}

static char *new_stack(enum source source)
{
    if (source == FROM_STATIC)
        return static_stacks[static_stacks_used++];
    if (source == FROM_MALLOC)
        return malloc(STACK_SIZE);
    return mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static struct fiber *create(char *stack, void (*body)(void), ucontext_t *scheduler)
{
    struct fiber *fiber = calloc(1, sizeof(*fiber));
    CHECK(fiber && getcontext(&fiber->context) == 0);
    fiber->stack = stack;
    fiber->scheduler = fiber->context.uc_link = scheduler;
    fiber->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->context, body, 0);
    return fiber;
}

static void report(const char *state, const struct fiber *fiber)
{
    printf("%s %p %p\n", state, (void *)fiber->stack, (void *)(fiber->stack + STACK_SIZE));
}

static void populate(ucontext_t *scheduler)
{
    struct fiber *to_free[SOURCES][EACH];
    for (int i = 0; i < SOURCES * EACH * FATES; i++) {
        int source = i / FATES / EACH;
        struct fiber *fiber = create(new_stack(source), fiber_main, scheduler);
        fiber->fate = i % FATES;
        if (fiber->fate != NEW)
            resume(fiber);
        if (fiber->fate != NEW && fiber->fate != RETURNED)
            resume(fiber);
        if (fiber->fate == PARKED || fiber->fate == NEW)
            report(fiber->fate == NEW ? "new" : "parked", fiber);
        if (fiber->fate == FREED)
            to_free[source][i / FATES % EACH] = fiber;
    }
    // Only the stacks go, so that the contexts still point to them.
    for (int i = 0; i < EACH; i++) {
        free(to_free[FROM_MALLOC][i]->stack);
        munmap(to_free[FROM_MMAP][i]->stack, STACK_SIZE);
        report("parked", to_free[FROM_STATIC][i]);
    }
}

FRAME static void *run_scheduler(void *unused)
{
    ucontext_t scheduler;
    struct fiber *fiber = create(new_stack(FROM_MALLOC), block_thread, &scheduler);
    populate(&scheduler);
    report("running", fiber);
    resume(fiber);
    resume(fiber);
    KEEP_FRAME();
    return unused;
}

int main(void)
{
    static ucontext_t scheduler;
    char carved[ON_THREAD_STACK][STACK_SIZE];
    puts("stacks");
    CHECK(sem_init(&blocked, 0, 0) == 0);
    start_thread("scheduler", run_scheduler, NULL);
    CHECK(sem_wait(&blocked) == 0);
    for (int i = 0; i < ON_THREAD_STACK; i++) {
        struct fiber *fiber = create(carved[i], fiber_main, &scheduler);
        resume(fiber);
        resume(fiber);
        report("parked", fiber);
    }
    populate(&scheduler);
    say_ready();
    for (;;)
        pause();
}
