/* The innermost inlined call of chain.c, so that one frame is in another file. */
#pragma once

#include "target.h"

#define INLINED static inline __attribute__((always_inline))

void park(void);

INLINED void inner(void)
{
    park(); // in inner
    KEEP_FRAME();
}
