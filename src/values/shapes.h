/* A value in words, by its type. */
#pragma once

#include "base/text.h"
#include "values/locations.h"

/* In the reader's `names`. A string is quoted, and has C's escapes for control characters. */
const char *variable_describe(const struct frame_view *view, const struct frame_place *place,
                              const struct variable *variable);
