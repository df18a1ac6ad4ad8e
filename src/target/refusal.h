/* The kernel says only EPERM. This works out why, and what the user can do. */
#pragma once

#include "base/error.h"
#include "target/proc.h"

/* Why the memory of the process with this /proc directory and status may not be read. */
MUST_CHECK struct error *explain_refusal(int proc_dir, const struct proc_status *status);
