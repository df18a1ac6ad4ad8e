/* From a stored file's bytes to UTF-8 text. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define MAX_STORED_BYTES GIB

/*
 * Undoes compression and UTF-16, in place. After an error, `contents` has what came before the
 * fault, which may be whole reports. The message completes "FILE ...".
 */
MUST_CHECK struct error *decode_stored(struct text *contents);
