/* The files of a core that does not list them, from the dynamic loader's own list in its memory. */
#pragma once

#include "snapshot/copied_bytes.h"
#include "target/core_notes.h"

/* Fills notes->files. The kernel leaves that note out when it would be too large. */
void core_list_loaded_files(struct core_notes *notes, struct copied_bytes *saved);
