/* The bytes of a core file, which may be stored compressed. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"

/* Maps a whole file for reading. Size 0 if that fails. */
struct span core_map_file(int fd);

/*
 * Replaces a mapping of compressed bytes with one of what they unpack to, which is kept in a
 * nameless file in $TMPDIR or /var/tmp. Input that is only cut short gives what it has. The error
 * completes "FILE ...".
 */
MUST_CHECK struct error *core_unpack(struct span *file);
