/* The summaries of the findings that have no lock's owner to name. See finding_types.h. */
#pragma once

#include "report/report.h"

void summarize_pool(struct text *text, const struct report *report, const struct finding *finding);
void summarize_abandoned_wait(struct text *text, const struct report *report,
                              const struct finding *finding);
void summarize_stall(struct text *text, const struct report *report, const struct finding *finding);
void summarize_blocked_exit(struct text *text, const struct report *report,
                            const struct finding *finding);
