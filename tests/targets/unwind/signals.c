/* Threads that sleep in signal handlers. */
#include "target.h"

#include <signal.h>

#define ALTERNATE_SIZE 65536

static void (*volatile nowhere)(void);

static FRAME void sleeping_handler(int number)
{
    (void)number;
    for (;;)
        pause();
}

static FRAME void raising_handler(int number)
{
    (void)number;
    raise(SIGUSR2);
    KEEP_FRAME();
}

static FRAME void *nested(void *unused)
{
    raise(SIGUSR1);
    KEEP_FRAME();
    return unused;
}

static void use_alternate_stack(void *memory)
{
    CHECK(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = ALTERNATE_SIZE}, NULL) == 0);
}

/* The first handler runs on the thread's stack, and the second on the alternate one. */
static FRAME void *alternate(void *unused)
{
    static char memory[ALTERNATE_SIZE];
    use_alternate_stack(memory);
    raise(SIGUSR1);
    KEEP_FRAME();
    return unused;
}

/* Here the alternate stack lies above the frames that were interrupted. */
static FRAME void *above(void *unused)
{
    char memory[ALTERNATE_SIZE];
    use_alternate_stack(memory);
    raise(SIGUSR1);
    KEEP_FRAME();
    return unused;
}

static FRAME void *null_call(void *unused)
{
    nowhere();
    KEEP_FRAME();
    return unused;
}

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

int main(void)
{
    handle(SIGUSR1, raising_handler, 0);
    handle(SIGUSR2, sleeping_handler, SA_ONSTACK);
    handle(SIGSEGV, sleeping_handler, 0);
    start_thread("nested", nested, NULL);
    start_thread("alternate", alternate, NULL);
    start_thread("above", above, NULL);
    start_thread("null_call", null_call, NULL);
    say_ready();
    for (;;)
        pause();
}
