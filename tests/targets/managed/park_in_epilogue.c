/*
 * Preloaded. A thread that gets SIGURG is single-stepped until it is between a function's `pop rbp`
 * and its return, and stays there in a signal handler.
 */
#include "target.h"

#include <signal.h>

FRAME static void park_in_epilogue(int number, siginfo_t *info, void *context)
{
    enum { POP_RBP = 0x5d, RET = 0xc3, TRAP_FLAG = 0x100 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *pc = (void *)registers[REG_RIP];
    (void)number, (void)info;
    while (pc[-1] == POP_RBP && pc[0] == RET)
        pause();
    registers[REG_EFL] |= TRAP_FLAG;
}

static void begin_stepping(int number, siginfo_t *info, void *context)
{
    // Only now, since the runtime installs a handler of its own.
    struct sigaction action = {.sa_sigaction = park_in_epilogue, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    park_in_epilogue(number, info, context);
}

__attribute__((constructor)) static void install(void)
{
    struct sigaction action = {.sa_sigaction = begin_stepping, .sa_flags = SA_SIGINFO};
    sigaction(SIGURG, &action, NULL);
}
