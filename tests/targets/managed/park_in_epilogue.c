/* Preloaded. A thread that SIGURG finds between a function's `pop rbp` and its return stays there.
 */
#include "target.h"

#include <signal.h>

FRAME static void park_in_epilogue(int number, siginfo_t *info, void *context)
{
    enum { POP_RBP = 0x5d, RET = 0xc3 };
    const unsigned char *pc = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    (void)number, (void)info;
    while (pc[-1] == POP_RBP && pc[0] == RET)
        pause();
}

__attribute__((constructor)) static void install(void)
{
    struct sigaction action = {.sa_sigaction = park_in_epilogue, .sa_flags = SA_SIGINFO};
    sigaction(SIGURG, &action, NULL);
}
