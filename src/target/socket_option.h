/* No file in /proc has a socket's options, so a copy of its descriptor is borrowed for a moment. */
#pragma once

#include "target/target.h"

#include <sys/socket.h>

/* All zeros has lent nothing yet. */
struct socket_lender {
    bool asked;
    int pidfd;
};

/* An option at the level SOL_SOCKET. False if the descriptor cannot be borrowed without harm. */
bool socket_option_read(struct socket_lender *lender, const struct target *target, int fd,
                        int option, void *value, socklen_t size);

enum socket_timeout { SOCKET_UNTIMED, SOCKET_TIMED, SOCKET_TIMEOUT_UNKNOWN };

/* Whether a socket of the target has SO_RCVTIMEO or SO_SNDTIMEO, as `option` says. */
enum socket_timeout socket_timeout_of(struct socket_lender *lender, const struct target *target,
                                      int fd, int option);
void socket_lender_close(struct socket_lender *lender);
