/* overflow BYTE: overwrites its callers' frames with that byte, and sleeps. */
#include "target.h"

#include <string.h>

FRAME static void copy_name(int byte)
{
    char name[16], *volatile into = name;
    say_ready();
    memset(into, byte, 256);
    __asm__ volatile("" : : "r"(into) : "memory");
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    copy_name(argc > 1 ? atoi(argv[1]) : 0);
    KEEP_FRAME();
}
