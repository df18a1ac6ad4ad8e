/*
 * latecomer new|deeper: parked fibers, which change when it is given a line. No new page is
 * touched. new     a fiber starts in memory that had none, three pointers away from any stack
 *   deeper  a fiber parks where its stack has never been, in next to no time
 */
#include "switches.h"

#include <sys/mman.h>

enum { PAGE = 4096, STACK_SIZE = 4 * PAGE, FIBERS = 500, IDLE_THREADS = 50 };
enum { HEAP_SIZE = 24 << 20 }; /* too much to be copied just in case */

static context scheduler, fibers[FIBERS], *current;

FRAME static void descend(int depth)
{
    volatile char locals[64];
    locals[0] = 0;
    if (depth > 0)
        descend(depth - 1);
    else
        context_switch(current, &scheduler);
    (void)locals[0];
}

FRAME static void fiber_main(void)
{
    for (int depth = 0;; depth = 20)
        descend(depth);
}

static void run(context *fiber)
{
    current = fiber;
    context_switch(&scheduler, fiber);
    current = NULL;
}

static void spawn(context *fiber, char *stack)
{
    context_make(fiber, stack, STACK_SIZE);
    run(fiber);
}

/* The time that it takes to stop these hides what the main thread does. */
static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static char *map(size_t size)
{
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Returns the table that points to the new fiber's record. */
FRAME static context **spawn_in(char *heap)
{
    context **table = (context **)(heap + HEAP_SIZE / 4);
    *table = (context *)(heap + HEAP_SIZE / 2);
    spawn(*table, heap + HEAP_SIZE / 4 * 3);
    // The scheduler's saved registers would be a shorter way there.
    run(&fibers[0]);
    return table;
}

FRAME static void wipe_old_frames(void)
{
    char frames[PAGE];
    explicit_bzero(frames, sizeof(frames));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    char *heap = memset(map(HEAP_SIZE), 'x', HEAP_SIZE), *stacks = map((size_t)FIBERS * STACK_SIZE);
    for (size_t i = 0; i < FIBERS; i++)
        spawn(&fibers[i], stacks + i * STACK_SIZE);
    for (int i = 0; i < IDLE_THREADS && strcmp(argv[1], "deeper") == 0; i++)
        start_thread("idle", idle, NULL);
    wipe_old_frames();
    char line[8];
    CHECK(read(STDIN_FILENO, line, 0) == 0);
    say_ready();

    CHECK(read(STDIN_FILENO, line, sizeof(line)) > 0);
    context **volatile table = NULL;
    if (strcmp(argv[1], "deeper") == 0)
        run(&fibers[FIBERS / 2]);
    else
        table = spawn_in(heap);
    wipe_old_frames();
    say_ready();
    while (table)
        KEEP_FRAME(); // so that it is seen to have run
    return (int)read(STDIN_FILENO, line, sizeof(line));
}
