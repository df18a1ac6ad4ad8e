/* The waits that can never end, or not soon. This needs nothing but the report. */
#pragma once

#include "diagnose/findings/list.h"

/*
 * Adds what the report's waits show, if they all held at one instant. For a live process that has
 * yet to be rechecked. A suspended holder comes last among its finding's tasks, if it is in the
 * report. What the findings point to is in the report's arena. With `is_hung` the caller knows that
 * the first process does not get on, so a chain may end at any task.
 */
void derive_findings(struct report *report, bool is_hung, struct findings *findings);
