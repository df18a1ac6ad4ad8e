/* Named places at which a test can hold stackdump, and change the target under it. */
#pragma once

/*
 * Does nothing, unless STACKDUMP_RACE_POINT is "NAME:FD". Then it writes a byte to that socket each
 * time that it gets here, and goes on when one comes back or the socket is closed.
 */
void race_point(const char *name);
