/* For reload.c. Built twice, with -DWORK=alpha_work and -DWORK=omega_work. */
#include "target.h"

#ifndef WORK
#define WORK work
#endif

FRAME static void WORK(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

FRAME __attribute__((constructor)) static void construct(void)
{
    WORK();
    KEEP_FRAME();
}

void entry(void)
{
    WORK();
    KEEP_FRAME();
}
