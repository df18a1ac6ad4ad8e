/* The waits of the class library, by the method that the program has called. */
#pragma once

#include "runtimes/dotnet/state.h"

/* The managed function of a frame that has made a call, in arena; or NULL. */
const char *clr_function_of(struct dotnet *dotnet, const struct trace_frame *frame,
                            struct arena *arena);
/* Replaces what the runtime itself says of the wait, unless that is a lock. */
void clr_name_wait(struct dotnet *dotnet, const struct trace *trace, struct wait *wait);
