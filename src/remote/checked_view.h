/*
 * A running process's memory as it was at one stop, for a reading that takes far longer than a stop
 * may. The reading is made again and again, with a stop before each. A page that is the same as in
 * the reading before was so at the stop too. Any other is hot: from then on each stop copies it.
 */
#pragma once

#include "base/hash_map.h"
#include "remote/ranges.h"

struct checked_view {
    struct memory memory;
    struct memory *source;
    struct memory *stopped;    /* the hot pages as they were at the last stop, or NULL */
    struct hash_map checksums; /* by page, as it was last read */
    struct ranges hot, changed;
    bool has_new_pages;
};

void checked_view_init(struct checked_view *view, struct memory *source);
/* Whether all that was read since the last stop is known to have been so at that stop. */
bool checked_view_is_verified(const struct checked_view *view);
/* Ends a reading. The next stop must copy `hot`, and `stopped` be set to that copy. */
void checked_view_advance(struct checked_view *view);
void checked_view_free(struct checked_view *view);
