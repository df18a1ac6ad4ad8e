/*
 * PostgreSQL's locks are not the kernel's, but its processes say in their titles that they wait for
 * one, or that they have left a transaction open. Those are the usual holders.
 */
#pragma once

#include "report/report.h"

void find_idle_transactions(struct report *report, int64_t deadline);
