/* The waits of the class library, by the method that the program has called. */
#pragma once

#include "runtimes/dotnet/state.h"

/* Replaces what the runtime itself says of the wait, unless that is a lock. */
void clr_name_wait(struct dotnet *dotnet, const struct trace *trace, struct wait *wait);
