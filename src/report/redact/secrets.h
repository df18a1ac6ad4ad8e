/* Keeps passwords on a command line out of reports, which end up in logs and tickets. */
#pragma once

#include "report/report.h"

#define SECRET_MASK "***"

/*
 * Masks the values of options, properties and assignments that name a secret, and the passwords in
 * URLs, also inside one argument that is a whole command. The new words are in `arena`.
 */
void mask_secrets(const char **words, size_t count, struct arena *arena);
