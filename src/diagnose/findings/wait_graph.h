/*
 * Who waits for whom, from a report alone. A node can go on once any node that it points to can.
 * A process is a node too, which points to its threads, since any of them can use a descriptor.
 */
#pragma once

#include "report/report.h"

#define NO_NODE SIZE_MAX

struct node_list {
    VECTOR(size_t) list;
};

struct wait_node {
    int process;
    const struct report_thread *thread; /* for a process, neither of these */
    const struct task *fiber;
    const struct wait *wait; /* NULL unless it has holders */
    size_t whole;            /* its process's node */
    struct node_list holders;
    struct node_list waiters;
    bool is_free;      /* nothing in the report keeps it from going on */
    bool is_abandoned; /* it waits for a lock whose owner is gone */
};

struct wait_graph {
    const struct report *report;
    VECTOR(struct wait_node) nodes;
    struct key_map by_id;
};

/*
 * Borrows the report's processes. If no wait could be part of a finding, the graph has no nodes.
 * `with_sealed` makes every sealed wait point to its own process too. The nodes are the same.
 */
void wait_graph_build(struct wait_graph *graph, const struct report *report, bool with_sealed);
void wait_graph_free(struct wait_graph *graph);

/* NO_NODE for a holder that is not in the report. */
size_t wait_graph_find(const struct wait_graph *graph, const struct holder *holder);

enum edge_direction { TO_HOLDERS, TO_WAITERS };

/* Marks and appends all unmarked nodes that can be reached from nodes->list.items[from] on. */
void wait_graph_spread(const struct wait_graph *graph, enum edge_direction direction, bool *marks,
                       struct node_list *nodes, size_t from);
