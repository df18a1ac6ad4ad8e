/* A deadlock that 128 hosts share, or that 100 dumps show, is one finding. */
#pragma once

#include "report/group/process_list.h"

struct finding_class {
    const struct finding *example;
    char *context; /* "Found in solver (pid 42) on node077:", not escaped; or NULL */
    bool outdated; /* only earlier dumps show it */
    size_t count;
    struct process_list processes;
};

struct finding_classes {
    VECTOR(struct finding_class) list;
};

/*
 * The rarest comes first. Without `merge`, or unless the report is made of several stored dumps,
 * each finding is a class of its own.
 */
void classify_findings(const struct report *report, bool merge, struct finding_classes *classes);
void finding_classes_free(struct finding_classes *classes);
