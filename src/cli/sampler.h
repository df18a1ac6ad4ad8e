/* --for: many samples in a row, as fast as costs the target next to nothing. */
#pragma once

#include "cli/dump_settings.h"
#include "diagnose/progress/progress.h"

/* Call it before the worker is made. From then on the first Ctrl-C only ends the sampling. */
void sampler_catch_interrupt(void);
/*
 * Gives `progress` samples for that long, or until the processes are gone. Fills the report with a
 * whole dump from before the first, for the case that no later one can be had.
 */
MUST_CHECK struct error *sample_until(struct dumper *dumper, const struct dump_settings *settings,
                                      struct progress *progress, int64_t duration,
                                      struct report *report);
