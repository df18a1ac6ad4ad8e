/* The text report of many processes, or of one at many times. */
#pragma once

#include "format/text/parts.h"

/* Shows the stacks of each process's latest dump. */
void print_merged(struct printer *printer, const struct report *report);
/* The findings as classify_findings has them, each after the line that says where it was found. */
void print_finding_classes(struct printer *printer, const struct report *report, bool group);
