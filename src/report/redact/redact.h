/* Making a report fit for a public bug tracker. */
#pragma once

#include "report/report.h"

/*
 * Replaces all that names the user's hosts, files or code with placeholders such as function3, the
 * same for the same thing throughout the report. Frames of system libraries keep their names.
 */
void report_redact(struct report *report);
