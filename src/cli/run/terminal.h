/* The terminal that the command shares with us. */
#pragma once

#include "base/macros.h"

#include <termios.h>

/*
 * A descriptor that becomes readable whenever anyone writes to the terminal `fd`, or -1. With it
 * the command can keep the terminal itself, with its modes, size and job control.
 */
int terminal_watch(int fd);

/* A pseudo-terminal that looks like `fd` and changes no byte: ends[0] reads what ends[1] gets. */
bool terminal_imitate(int fd, int ends[2]);
void terminal_copy_size(int from, int to);

struct terminal_state {
    int fd; /* -1 unless we are in the foreground of a terminal */
    struct termios modes;
};

struct terminal_state terminal_save(void);
/* Takes back the foreground and the modes, which a command that was killed cannot return. */
void terminal_restore(const struct terminal_state *state);
