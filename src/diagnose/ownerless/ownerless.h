/* The hangs that have no lock's owner to blame: see tasks/observations.h. */
#pragma once

#include "diagnose/findings/list.h"

/*
 * Adds findings from what the runtimes have observed, and from the stacks. A task that one of
 * `findings` already proves to be hung is not accused again. They have yet to be rechecked.
 */
void derive_ownerless_findings(struct report *report, struct findings *findings);
