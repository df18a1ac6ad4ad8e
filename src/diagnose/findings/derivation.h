/* What the files of this folder share while they look for findings. */
#pragma once

#include "diagnose/findings/list.h"
#include "diagnose/findings/wait_graph.h"

struct derivation {
    struct report *report;
    struct findings *findings;
    struct wait_graph graph;
    /* For each node. */
    bool *can_move;
    bool *accounted; /* by the search at hand */
    bool *in_finding;
};

static inline struct task_ref ref_to(const struct derivation *work, const struct wait_node *node)
{
    return (struct task_ref){
        .process = node->process,
        .pid = work->report->processes.items[node->process].pid,
        .tid = node->thread ? node->thread->tid : 0,
        .fiber = node->fiber ? node->fiber->id : NULL,
    };
}
