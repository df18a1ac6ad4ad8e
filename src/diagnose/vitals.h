/* Reads a live process's vital signs (report/vitals.h), and each thread's share of a CPU. */
#pragma once

#include "base/text.h"
#include "report/report.h"
#include "target/target.h"

/* What was read of the last process's cgroups, which the next is often in too. */
struct group_vitals {
    struct text membership;
    struct vitals vitals;
};

/* The count of descriptors and the listeners come with the traffic. */
void read_vitals(struct report_process *process, const struct target *target,
                 struct group_vitals *last);
