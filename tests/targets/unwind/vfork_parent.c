/* Waits in vfork, which keeps its return address in a register. */
#include "target.h"

static FRAME void spawn(void)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    if (vfork() == 0)
        _exit(pause());
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    KEEP_FRAME();
}

int main(void)
{
    say_ready();
    spawn();
    KEEP_FRAME();
    return 0;
}
