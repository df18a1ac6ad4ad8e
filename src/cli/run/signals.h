/* Signals that are meant for the command, which shares our process group. */
#pragma once

#include "base/macros.h"

#include <sys/signalfd.h>

/* Blocks them, and SIGCHLD. Returns the descriptor from which they can be read, or -1. */
int signals_catch(void);
/* Discards those that are pending, closes the descriptor and unblocks them. */
void signals_release(int fd);

/* Sends a signal on to the command, unless it has had the same one. */
void signals_pass_on(const struct signalfd_siginfo *signal, pid_t command);
/* Whether it is one with which people end a program, and we were not told to ignore it. */
bool signals_asks_to_end(int number);
/* Lets a signal do to us what it does by default, but without a core file. */
void signals_suffer(int number);
