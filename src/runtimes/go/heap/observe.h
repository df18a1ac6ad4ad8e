/* What Go's heap shows of a hang that has no lock's owner: see tasks/observations.h. */
#pragma once

#include "runtimes/go/awaited.h"

/* Call it once the goroutines have their waits. */
void go_observe(struct go_listing *listing);
