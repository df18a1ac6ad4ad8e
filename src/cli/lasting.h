/* Telling what lasts from what only passes, by dumping several times. */
#pragma once

#include "cli/dump_settings.h"
#include "diagnose/progress/progress.h"

/*
 * Dumps a few times in a row, and then on while some trouble has yet to last for `patience`, but no
 * longer than that. Fills the report with the last dump that succeeded, compared with the others.
 */
MUST_CHECK struct error *dump_repeatedly(struct dumper *dumper,
                                         const struct dump_settings *settings,
                                         struct progress *progress, int64_t patience,
                                         struct report *report);
