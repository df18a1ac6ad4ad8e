/*
 * Threads that sleep where a stop would disturb them, under frames that need the frame pointer.
 * The system call is made inline, so that no callee has saved that register.
 */
#include "target.h"

#include <alloca.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

static int epoll;
static volatile int sink, amount = 3000;

static inline __attribute__((always_inline)) void sleep_here(void)
{
    static struct epoll_event event;
    long result;
    do { /* NOLINT(bugprone-infinite-loop): the assembly sets the result */
#ifdef __aarch64__
        register long number __asm__("x8") = SYS_epoll_pwait, first __asm__("x0") = epoll;
        register long events __asm__("x1") = (long)&event, count __asm__("x2") = 1;
        register long timeout __asm__("x3") = 1000000, mask __asm__("x4") = 0;
        __asm__ volatile("svc 0"
                         : "+r"(first)
                         : "r"(number), "r"(events), "r"(count), "r"(timeout), "r"(mask)
                         : "memory");
        result = first;
#else
        register long timeout __asm__("r10") = 1000000;
        __asm__ volatile("syscall"
                         : "=a"(result)
                         : "0"(SYS_epoll_wait), "D"(epoll), "S"(&event), "d"(1), "r"(timeout)
                         : "rcx", "r11", "memory");
#endif
    } while (result <= 0);
}

static FRAME void use(volatile char *buffer)
{
    buffer[0] = 1;
}

/* Leaves whole chains of dead frames below the stack pointer, some that end in `last`. */
static FRAME void litter(int depth, void (*last)(int))
{
    if (depth)
        litter(depth - 1, last);
    last(0);
    KEEP_FRAME();
}

static FRAME void fixed_frame(int sleeps)
{
    char buffer[3000];
    use(buffer);
    if (sleeps)
        sleep_here();
}

static FRAME void alloca_frame(int sleeps)
{
    use(alloca(sleeps ? amount : 16));
    if (sleeps)
        sleep_here();
}

static FRAME void aligned_frame(int sleeps)
{
    _Alignas(256) char buffer[512];
    use(buffer);
    use(alloca(sleeps ? amount : 16));
    if (sleeps)
        sleep_here();
}

static FRAME void recursive_frame(int depth)
{
    use(alloca(amount));
    if (depth > 1)
        recursive_frame(depth - 1);
    else if (depth == 1)
        sleep_here();
    KEEP_FRAME();
}

static FRAME void earlier_caller(int sleeps)
{
    alloca_frame(sleeps);
    KEEP_FRAME();
}

#define THREAD(name, stale, call)                                                                  \
    static FRAME void *name(void *unused)                                                          \
    {                                                                                              \
        litter(20, stale);                                                                         \
        (call);                                                                                    \
        KEEP_FRAME();                                                                              \
        return unused;                                                                             \
    }

static void (*volatile pointer)(int) = alloca_frame;

static FRAME void calls_pointer(void)
{
    volatile char buffer[200] = {0};
    pointer(!buffer[0]);
    KEEP_FRAME();
}

THREAD(fixed, fixed_frame, fixed_frame(1))
THREAD(dynamic, earlier_caller, alloca_frame(1))
THREAD(aligned, aligned_frame, aligned_frame(1))
THREAD(recursive, recursive_frame, recursive_frame(3))
THREAD(indirect, earlier_caller, calls_pointer())

int main(void)
{
    epoll = epoll_create1(0);
    start_thread("fixed", fixed, NULL);
    start_thread("dynamic", dynamic, NULL);
    start_thread("aligned", aligned, NULL);
    start_thread("recursive", recursive, NULL);
    start_thread("indirect", indirect, NULL);
    say_ready();
    fixed_frame(1);
    return sink;
}
