/* A request that has been passed on from server to server, and that none of them has answered. */
#pragma once

#include "diagnose/findings/list.h"
#include "report/report.h"

/* Adds a chain from the first process, unless a chain or a cycle starts there already. */
void find_request_chain(struct report *report, struct findings *findings);
