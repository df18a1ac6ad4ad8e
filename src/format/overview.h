/* The report at a glance: one line for each class of tasks, the most relevant first. */
#pragma once

#include "report/group/process_list.h"

/* Nothing in it is escaped. All zeros is an empty one. */
struct overview {
    VECTOR(struct overview_line) lines;
    struct arena arena;
};

struct overview_line {
    const char *who;      /* `4 threads "serve"` */
    const char *activity; /* "waiting for mutex conf_lock for 3 h 12 min" */
    const char *place;    /* "serve (server.c:9)", or "" */
};

/* The tasks must have been ranked. It stays empty if there is only one class. */
void overview_build(struct overview *overview, const struct process_list *processes);
void overview_free(struct overview *overview);
