/* The waits that can never end, or not soon. This needs nothing but the report. */
#pragma once

#include "report/report.h"

struct findings {
    VECTOR(struct finding) list;
};

/*
 * Adds what the report's waits show, if they all held at one instant. For a live process that has
 * yet to be confirmed. A suspended holder comes last among its finding's tasks, if it is in the
 * report. What the findings point to is in the report's arena.
 */
void derive_findings(struct report *report, struct findings *findings);
