/* A library for host.c, with one function that it exports and one that it does not. */
#include "target.h"

static FRAME void library_private(void (*callback)(void))
{
    callback();
    KEEP_FRAME();
}

FRAME void library_entry(void (*callback)(void))
{
    library_private(callback);
    KEEP_FRAME();
}
