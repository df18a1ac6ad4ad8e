/* folded [indirect]: sleeps in one of two functions that the linker folds into one. */
#include "target.h"

FRAME void wait_for_disk(void)
{
    for (;;)
        pause();
}

FRAME void wait_for_network(void)
{
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    void (*volatile chosen)(void) = wait_for_disk;
    say_ready();
    if (argc > 1 && argv[1][0] == 'i')
        chosen();
    if (argc > 1)
        wait_for_network();
    wait_for_disk();
}
