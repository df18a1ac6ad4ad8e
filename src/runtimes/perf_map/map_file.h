/* Reading /tmp/perf-PID.map as the target sees it. Anyone can create a file of that name. */
#pragma once

#include "base/text.h"
#include "base/warnings.h"
#include "target/target.h"

/* False if there is none, or with a warning if it is another user's or an earlier process's. */
bool map_file_read(const struct target *target, struct text *contents, struct warnings *warnings);
