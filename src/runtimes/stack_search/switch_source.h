/* Tells the unwinder where fibers begin, and how to get out of a switch routine. */
#pragma once

#include "runtimes/stack_search/code_index.h"

struct switch_source {
    struct code_source source;
    struct code_index *index;
};

/* After the stop. */
void switch_source_init(struct switch_source *source, struct code_index *index,
                        const struct snapshot *snapshot);
