/* jailed DIRECTORY: moves its root to the directory that holds it, and sleeps. */
#include "target.h"

static volatile int keep_going = 1;

static FRAME void park(void)
{
    say_ready();
    while (keep_going)
        pause();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && chroot(argv[1]) == 0 && chdir("/") == 0);
    park();
    return keep_going;
}
