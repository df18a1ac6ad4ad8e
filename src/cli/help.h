/* The text of --help. */
#pragma once

#include "base/text.h"
#include "cli/command_line.h"

/* The usage lines, then each group's options. */
void help_write(struct text *out, const struct command_line *line);
