/* The frames of a stack that tell the user where a task is. */
#pragma once

#include "report/report.h"

/* The trampoline under the innermost signal handler, or NULL. */
const struct report_frame *first_signal_frame(const struct report_stack *stack);
/* Whether the frame is a system library's or a runtime's, and so not the place to show. */
bool is_system_frame(const struct report_process *process, const struct report_frame *frame);
/* The innermost frame, from `from` on, that is in no system library; or NULL. */
const struct report_frame *first_own_frame(const struct report_process *process,
                                           const struct report_stack *stack,
                                           const struct report_frame *from);
