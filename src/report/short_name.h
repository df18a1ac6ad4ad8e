/* Generic names can run to thousands of characters, most of them template arguments. */
#pragma once

#include "base/text.h"

/*
 * Replaces what is in brackets with an ellipsis, the most deeply nested first, until the name fits
 * in `columns` or has no more to lose. The name of the function itself is never cut.
 */
void shorten_name(struct text *name, size_t columns);
