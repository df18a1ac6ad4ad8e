/* dying SCENE: threads that crash, spin, or overflow a stack whose guard is inside its mapping. */
#include "target.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define INSTALL_GUARD 102
#define STACK_SIZE (128L * 1024)

static volatile long turns;

static void park(int signal_number)
{
    (void)signal_number;
    say_ready();
    for (;;)
        pause();
}

FRAME static long recurse(long depth)
{
    volatile char room[256];
    room[0] = 1;
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

static void *overflow(void *unused)
{
    static char alternate[STACK_SIZE];
    CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof(alternate)}, NULL) == 0);
    turns = recurse(0);
    return unused;
}

FRAME static void *store(void *address)
{
    say_ready();
    CHECK(getchar() == '\n');
    *(volatile int *)address = 1;
    return NULL;
}

FRAME static void *spin(void *unused)
{
    say_ready();
    while (turns >= 0)
        turns = 1;
    return unused;
}

static void start_overflow(int is_inside)
{
    char *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_inside ? madvise(stack, 4096, INSTALL_GUARD) : mprotect(stack, 4096, PROT_NONE))
        puts("unsupported");
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack + 4096, STACK_SIZE - 4096);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = park, .sa_flags = SA_ONSTACK}, NULL);
    CHECK(pthread_create(&thread, &attributes, overflow, NULL) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (!strcmp(argv[1], "crash"))
        start_thread("store", store, (void *)0x1234);
    else if (!strcmp(argv[1], "spin"))
        start_thread("spin", spin, NULL);
    else
        start_overflow(!strcmp(argv[1], "inner_guard"));
    for (;;)
        pause();
}
