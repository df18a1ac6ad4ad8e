/* Reading the files that `show` is given. */
#pragma once

#include "report/report.h"

/*
 * Adds the reports in a file, in a directory's .json files, or for "-" on standard input. What
 * cannot be read gets a message on standard error and a warning in the report.
 */
void load_reports(const char *path, struct report *report);
