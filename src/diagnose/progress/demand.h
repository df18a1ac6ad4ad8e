/* Whether clients wait for a process that does not serve them. */
#pragma once

#include "base/text.h"
#include "diagnose/progress/history.h"

struct demand {
    int64_t
        longest; /* that they have waited with nobody served, as far as the kernel tells; or 0 */
    /* The task at fault has run since it read a request, or else since the last answer. */
    int64_t last_activity;
};

/*
 * A request that it has read and not answered may be a long poll. That counts only if the process
 * can take no other, if it is queued behind a request to another server, or with `strict`.
 */
struct demand demand_of(const struct report *report, int index, const struct history *history,
                        size_t threads_that_ask, bool strict);
/* "no bytes moved on 6 connections for 61 s; 5 more are not accepted". */
void describe_demand(struct text *text, const struct traffic *traffic, int64_t duration);
