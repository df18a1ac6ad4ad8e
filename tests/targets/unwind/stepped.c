/* Between its two traps: lazy binding, the vDSO, frames of many shapes, and a thread's birth. */
#include "target.h"

#include <alloca.h>
#include <string.h>
#include <time.h>

static volatile int sink, amount = 200;

static FRAME int leaf(int value)
{
    return value * sink + 1;
}

static FRAME int saves_registers(int value)
{
    int first = leaf(value), second = leaf(first), third = leaf(second);
    return first * second + third * leaf(third) + value;
}

static FRAME void fills(char *buffer)
{
    buffer[sink & 1] = (char)leaf(1);
}

static FRAME int with_alloca(int size)
{
    char *buffer = alloca(size);
    fills(buffer);
    return buffer[0];
}

static FRAME int with_aligned_local(void)
{
    _Alignas(128) char buffer[256];
    fills(buffer);
    return buffer[0];
}

static FRAME int with_switch(int choice)
{
    char buffer[40];
    fills(buffer);
    switch (choice) {
    case 0:
        return leaf(buffer[0]) + 3;
    case 1:
        return saves_registers(5) * 7;
    case 2:
        return with_alloca(amount) - 2;
    case 3:
        return with_aligned_local() ^ 9;
    case 4:
        return leaf(leaf(4)) | 64;
    default:
        return 0;
    }
}

static FRAME int tail_calls(int value)
{
    return with_switch(value - 1);
}

static int (*volatile through_pointer)(int) = tail_calls;

static FRAME void *newborn(void *unused)
{
    for (;;)
        sink = saves_registers(2);
    return unused;
}

static FRAME void work(void)
{
    struct timespec resolution; /* clock_gettime would retry for ever under single-stepping */
    clock_getres(CLOCK_MONOTONIC, &resolution);
    for (int i = 1; i <= 5; i++)
        sink = tail_calls(i) + through_pointer(i);
    char text[32];
    snprintf(text, sizeof(text), "%d", sink);
    sink = (int)strtol(text, NULL, 10);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, newborn, NULL) == 0);
}

#ifdef __aarch64__
#define TRAP "brk 0"
#else
#define TRAP "int3"
#endif

int main(void)
{
    __asm__ volatile(TRAP);
    work();
    __asm__ volatile(TRAP);
    return 0;
}
