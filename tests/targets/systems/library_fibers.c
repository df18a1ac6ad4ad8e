/* Parks 100 fibers in wait_for_good, and lets 10 end, with the library that a macro names. */
#include "target.h"

enum { PARKED = 100, ENDED = 10 };

#if defined STATE_THREADS
#include <st.h>
#define BEGIN() st_init()
#define START(argument) st_thread_create(body, argument, 0, 0)
#define PARK() st_sleep(3600)
#define LET_THEM_RUN() st_sleep(0)
#elif defined GNU_PTH
#include <pth.h>
#define BEGIN() pth_init()
#define START(argument) pth_spawn(PTH_ATTR_DEFAULT, body, argument)
#define PARK() pth_sleep(3600)
#define LET_THEM_RUN() pth_yield(NULL)
#else
#include <pcl.h>
#define BEGIN() (void)0
#define START(argument) co_call(co_create((void (*)(void *))(void *)body, argument, NULL, 65536))
#define PARK() co_resume()
#define LET_THEM_RUN() (void)0
#endif

static volatile int begun;

FRAME static void wait_for_good(void)
{
    PARK();
    KEEP_FRAME();
}

static void *body(void *stays)
{
    begun++;
    if (stays)
        wait_for_good();
    return NULL;
}

int main(void)
{
    BEGIN();
    for (int i = 0; i < PARKED + ENDED; i++)
        START(i < PARKED ? "" : NULL);
    while (begun < PARKED + ENDED)
        LET_THEM_RUN();
    say_ready();
#ifdef STATE_THREADS
    PARK();
#endif
    for (;;)
        pause();
}
