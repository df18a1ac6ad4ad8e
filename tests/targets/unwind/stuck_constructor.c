/* A library to preload. Its constructor never returns, so the program never gets to its entry. */
#include "target.h"

FRAME __attribute__((constructor)) static void construct(void)
{
    say_ready();
    for (;;)
        pause();
}
