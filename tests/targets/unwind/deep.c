/* Recursion 100,000 deep: `plain` repeats one frame, and `irregular` has no period. */
#include "target.h"

#define DEPTH 100000

static volatile int forever = 1;

static FRAME void bottom(void)
{
    while (forever)
        pause();
}

static FRAME void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        bottom();
    KEEP_FRAME();
}

static FRAME void wander(int depth, unsigned state)
{
    unsigned next = state * 1103515245U + 12345U;
    if (depth == 1) {
        bottom();
    } else if (next >> 30 & 1) {
        wander(depth - 1, next);
        __asm__ volatile("nop");
    } else {
        wander(depth - 1, next + 1);
        __asm__ volatile("nop; nop");
    }
    KEEP_FRAME();
}

static FRAME void *plain(void *unused)
{
    descend(DEPTH);
    KEEP_FRAME();
    return unused;
}

static FRAME void *irregular(void *unused)
{
    wander(DEPTH, 1);
    KEEP_FRAME();
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 16 << 20) == 0 &&
          pthread_setattr_default_np(&attributes) == 0);
    start_thread("plain", plain, NULL);
    start_thread("irregular", irregular, NULL);
    say_ready();
    bottom();
}
