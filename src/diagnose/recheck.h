/*
 * Checks findings against the live processes. A report is not one instant: its processes, their
 * descriptors and even their idle threads are read one after another.
 */
#pragma once

#include "diagnose/findings/list.h"
#include "diagnose/waiter.h"

/*
 * Keeps a finding only if its threads sleep in the same calls, without once running, from before
 * their holders are read again until a little after. Past the deadline none is certain. Sets the
 * findings' durations. With `is_hung` a chain needs no check.
 */
void recheck_findings(struct report *report, const struct waiters *waiters,
                      struct findings *findings, bool is_hung, int64_t deadline);
