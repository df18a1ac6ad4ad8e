/*
 * Sentences are written anew from the redacted fields, never searched for secrets, so a new kind of
 * message cannot leak one.
 */
#pragma once

#include "report/report.h"

const char *redacted_description(struct arena *arena, const struct wait *wait);
const char *redacted_summary(struct arena *arena, const struct finding *finding);
void redact_warnings(struct warnings *warnings);
