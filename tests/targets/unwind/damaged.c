/* Threads whose stacks are overwritten, or lead in a circle. Build it with frame pointers. */
#include "target.h"

#include <stdint.h>

static FRAME void sleeper(void)
{
    for (;;)
        pause();
}

static FRAME void *overwrite(void *word)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    frame[0] = frame[1] = (uintptr_t)word;
    sleeper();
    KEEP_FRAME();
    return NULL;
}

static FRAME void set_saved_frame_pointer(void *value)
{
    void *volatile *frame = __builtin_frame_address(0);
    frame[0] = value ? value : (void *)frame;
    sleeper();
    KEEP_FRAME();
}

static FRAME void *misdirect(void *value)
{
    set_saved_frame_pointer(value);
    KEEP_FRAME();
    return NULL;
}

int main(void)
{
    start_thread("letters", overwrite, (void *)0x4141414141414141);
    start_thread("zeros", overwrite, NULL);
    start_thread("circle", misdirect, NULL);
    start_thread("wild", misdirect, (void *)0x7000000000000000);
    say_ready();
    sleeper();
}
