/* Sleeps at the end of a chain of real and inlined calls. Each call's line has a comment. */
#include "symbols/chain.h"

static volatile int keep_going = 1;

FRAME void park(void)
{
    say_ready();
    while (keep_going)
        pause(); // in park
}

INLINED void middle(void)
{
    inner(); // in middle
    KEEP_FRAME();
}

static FRAME void outer(void)
{
    middle(); // in outer
    KEEP_FRAME();
}

int main(void)
{
    outer(); // in main
    return keep_going;
}
