/* Real processes for a harness to change: the cores in the working directory. */
#pragma once

#include "dump/process.h"
#include "target/core.h"

struct subject {
    struct target target; /* its core and files are mapped privately, and can be written to */
    struct dump_cache cache;
};

/* Opens each core in the order of their names, and hands it over for good. */
void subjects_open(void (*adopt)(struct subject *subject));
/* Does what --core does, into an empty report. That gets one process. */
void subject_dump(struct subject *subject, enum fiber_mode mode, struct report *report);
