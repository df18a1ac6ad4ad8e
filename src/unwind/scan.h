/* The last resort: searching the stack for a frame's caller. */
#pragma once

#include "unwind/sites.h"

/*
 * For a site without a rule, or one whose rule lacked the register `missing`. Each candidate is
 * tried by unwinding on from it. Failure leaves the cursor.
 */
enum step step_by_scan(struct walk *walk, struct site *site, unsigned missing,
                       struct cursor *cursor);

/*
 * For a stack without registers, which the walk's window holds: the innermost frame from which
 * rules alone lead to the thread's start, by calls that can have been made.
 */
bool find_outer_frame(struct walk *walk, struct cursor *cursor);
