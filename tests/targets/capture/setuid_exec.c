/*
 * To be installed set-uid. It drops the privilege, computes a little, and runs itself again. The
 * harm, which it passes on as an argument, is the times that it did not get the privilege back.
 */
#include "harm.h"

#include <poll.h>

int main(int argc, char **argv)
{
    long lost = (argc > 1 ? strtol(argv[1], NULL, 10) : 0) + (geteuid() == getuid());
    CHECK(setresuid(getuid(), getuid(), getuid()) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (argc == 1)
        say_ready();
    char text[32];
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) > 0) {
        CHECK(read(STDIN_FILENO, text, 1) == 1);
        dprintf(STDOUT_FILENO, "%ld\n", lost);
        lost = 0;
    }
    for (volatile long laps = 0; laps < 3000000; laps++)
        continue;
    snprintf(text, sizeof(text), "%ld", lost);
    CHECK(execl(argv[0], argv[0], text, NULL) == 0);
}
