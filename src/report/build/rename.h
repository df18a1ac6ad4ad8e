/* Naming the frames of a report that was taken where there were no symbols. */
#pragma once

#include "modules/debug_search.h"
#include "report/report.h"

/* Looks up each frame without a source file by its module's build ID and its offset. */
void report_name_frames(struct report *report, const struct debug_search *search);
