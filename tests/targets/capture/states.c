/*
 * Threads in unusual states.
 *
 *   states vfork    one is uninterruptible until its child reads a line, and then prints "woke"
 *   states zombie   the leader has exited
 *   states stacks   deep stacks, from pthreads and from malloc, and handlers on alternate stacks
 *   states plain    one sleeps
 *   states undumpable
 *
 * A number after the mode is for that many idle threads, which start first.
 */
#include "target.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

static sem_t arrived;
static volatile int forever = 1;

FRAME static void *sleep_here(void *unused)
{
    sem_post(&arrived);
    while (forever)
        pause();
    return unused;
}

FRAME static void *wait_for_vfork_child(void *unused)
{
    char byte;
    if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(read(STDIN_FILENO, &byte, 1) != 1); // NOLINT(clang-analyzer-unix.Vfork)
    puts("woke");
    fflush(stdout);
    return sleep_here(unused);
}

FRAME static void recurse(int depth)
{
    volatile char ballast[200];
    ballast[0] = 0;
    if (depth > 1)
        recurse(depth - 1);
    else
        sleep_here(NULL);
    ballast[0]++;
}

FRAME static void *go_deep(void *unused)
{
    recurse(20000);
    KEEP_FRAME();
    return unused;
}

static void *go_deep_on_the_heap(void *unused)
{
    ucontext_t context;
    getcontext(&context);
    char *heap = malloc(32 << 20);
    context.uc_stack = (stack_t){.ss_sp = heap, .ss_size = 8 << 20};
    makecontext(&context, (void (*)(void))go_deep, 0);
    setcontext(&context);
    return unused;
}

FRAME static void handler(int number)
{
    (void)number;
    sleep_here(NULL);
    KEEP_FRAME();
}

FRAME static void interrupted(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

/* The alternate stack is either elsewhere, or on this one and so above the interrupted frames. */
FRAME static void *take_signal(void *elsewhere)
{
    char here[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = elsewhere ? elsewhere : here, .ss_size = sizeof(here)}, NULL);
    interrupted();
    KEEP_FRAME();
    return NULL;
}

static int start_stacks(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    start_thread("deep", go_deep, NULL);
    start_thread("heap", go_deep_on_the_heap, NULL);
    start_thread("altstack", take_signal, malloc(1 << 16));
    start_thread("altstack-above", take_signal, NULL);
    return 4;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2);
    int coming = 1;
    sem_init(&arrived, 0, 0);
    for (long crowd = argc > 2 ? strtol(argv[2], NULL, 10) : 0; crowd > 0; crowd--, coming++)
        start_thread("crowd", sleep_here, NULL);
    if (strcmp(argv[1], "vfork") == 0)
        start_thread("vforker", wait_for_vfork_child, NULL);
    if (strcmp(argv[1], "stacks") == 0)
        coming += start_stacks();
    start_thread("sleeper", sleep_here, NULL);
    while (coming--)
        sem_wait(&arrived);
    say_ready();
    if (strcmp(argv[1], "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    if (strcmp(argv[1], "zombie") == 0)
        pthread_exit(NULL);
    sleep_here(NULL);
}
