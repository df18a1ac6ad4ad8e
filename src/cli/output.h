/* Writing a result. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Whether output_to_path is likely to work. Leaves nothing behind. */
MUST_CHECK struct error *output_check_path(const char *path);
MUST_CHECK struct error *output_check_fd(int fd);
/* A file appears whole or not at all, with mode 0600. A device or FIFO is written to directly,
 * and its reader may keep us waiting for `patience`, or with 0 for ever. */
MUST_CHECK struct error *output_to_path(const char *path, const struct text *contents,
                                        int64_t patience);
MUST_CHECK struct error *output_to_fd(int fd, const struct text *contents);
/* The same as output_to_path, for a name in an open directory. It replaces whatever is there. */
MUST_CHECK struct error *output_to_new_file(int directory, const char *name, const char *shown_as,
                                            const struct text *contents);
