/* Finding the reports in a text: one after another, in arrays, or between the lines of a log. */
#pragma once

#include "base/text.h"
#include "report/report.h"

/*
 * Adds each report that can be read to `report`, and returns how many that was. What cannot be read
 * is described in `problems`, starting with `name`. Unless a problem is a mere note, it may have
 * cost a report.
 */
size_t read_reports(const struct text *contents, const char *name, struct report *report,
                    struct warnings *problems);
