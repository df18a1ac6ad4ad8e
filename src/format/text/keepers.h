/* What keeps a process's event loop alive, as one sentence. */
#pragma once

#include "format/text/parts.h"

void print_keepers(struct printer *printer, const struct report_process *process);
