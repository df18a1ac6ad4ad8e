/*
 * State Threads: 100 sleep in `descend`, at many depths. 200 have slept there and ended, and half
 * of those wait to be joined.
 */
#include "target.h"

#include <st.h>

enum fate { STAYS, ENDS, AWAITS_JOIN, FATES };
static int ended;

FRAME static void descend(int depth, enum fate fate)
{
    if (depth)
        descend(depth - 1, fate);
    else
        st_usleep(fate == STAYS ? 3600000000 : 1);
    KEEP_FRAME();
}

static void *body(void *number)
{
    descend((int)((long)number % 20), (enum fate)((long)number % FATES));
    ended++;
    return NULL;
}

int main(void)
{
    st_init();
    for (long i = 0; i < 300; i++)
        st_thread_create(body, (void *)i, i % FATES == AWAITS_JOIN, 0);
    while (ended < 200)
        st_usleep(1);
    say_ready();
    st_sleep(3600);
}
