#include "diagnose/findings/wait_graph.h"

size_t wait_graph_find(const struct wait_graph *graph, const struct holder *holder)
{
    if (!holder->tid && !holder->fiber)
        return NO_NODE;
    const uint64_t *node = key_map_find(
        &graph->by_id, task_key(holder->pid, holder->any_thread ? 0 : holder->tid, holder->fiber));
    return node ? *node : NO_NODE;
}

static const struct wait *if_held(const struct wait *wait)
{
    return wait && wait->holder_count && !wait_ends_by(wait, BY_OTHER_EVENT) ? wait : NULL;
}

static bool may_have_findings(const struct report *report)
{
    VECTOR_EACH (process, &report->processes) {
        bool all_sealed = true;
        VECTOR_EACH (thread, &process->threads) {
            if (if_held(thread->wait))
                return true;
            all_sealed &=
                thread->state == THREAD_ZOMBIE || (thread->wait && wait_is_sealed(thread->wait));
        }
        if (all_sealed)
            return true;
        VECTOR_EACH (fiber, &process->fibers) {
            if (if_held(fiber->wait))
                return true;
        }
    }
    return false;
}

static size_t add_node(struct wait_graph *graph, struct key key, struct wait_node node)
{
    key_map_put(&graph->by_id, key, graph->nodes.count);
    vector_push(&graph->nodes, node);
    return graph->nodes.count - 1;
}

static void add_edge(struct wait_graph *graph, size_t waiter, size_t holder)
{
    vector_push(&graph->nodes.items[waiter].holders.list, holder);
    vector_push(&graph->nodes.items[holder].waiters.list, waiter);
}

static void add_process(struct wait_graph *graph, int index)
{
    const struct report_process *process = &graph->report->processes.items[index];
    size_t whole = add_node(graph, task_key(process->pid, 0, NULL),
                            (struct wait_node){index, .whole = graph->nodes.count});
    VECTOR_EACH (thread, &process->threads) {
        struct wait_node node = {index, .thread = thread, .wait = if_held(thread->wait),
                                 .whole = whole};
        size_t added = add_node(graph, task_key(process->pid, thread->tid, NULL), node);
        if (thread->state != THREAD_ZOMBIE)
            add_edge(graph, whole, added);
    }
    size_t first_fiber = graph->nodes.count;
    VECTOR_EACH (fiber, &process->fibers) {
        // What a fiber said that it waits for is stale once it has been woken.
        const struct wait *wait = fiber->state == FIBER_PARKED ? if_held(fiber->wait) : NULL;
        add_node(graph, task_key(process->pid, 0, fiber->id ? fiber->id : ""),
                 (struct wait_node){index, .fiber = fiber, .wait = wait, .whole = whole});
    }
    for (size_t i = 0; i < process->threads.count; i++) {
        int fiber = process->threads.items[i].fiber;
        if (fiber != NO_FIBER && process->fibers.items[fiber].state == FIBER_RUNNING)
            add_edge(graph, first_fiber + (size_t)fiber, whole + 1 + i);
    }
}

static bool has_ended(const struct wait_graph *graph, const struct holder *holder, size_t node)
{
    const struct task *fiber = node == NO_NODE ? NULL : graph->nodes.items[node].fiber;
    return holder->exited ||
           (fiber && (fiber->state == FIBER_DONE || fiber->state == FIBER_FAILED));
}

static void add_wait(struct wait_graph *graph, size_t index)
{
    struct wait_node *node = &graph->nodes.items[index];
    pid_t own_pid = graph->report->processes.items[node->process].pid;
    for (size_t i = 0; i < node->wait->holder_count; i++) {
        const struct holder *holder = &node->wait->holders[i];
        size_t found = wait_graph_find(graph, holder);
        // The end of a process, or of what is joined, ends the wait too.
        if (has_ended(graph, holder, found) && !holder->any_thread &&
            node->wait->class == WAIT_LOCK)
            node->is_abandoned = true;
        // A process that keeps both ends of a FIFO, or wakes itself from a handler, is just idle.
        else if (found == NO_NODE || holder->exited ||
                 (holder->any_thread && holder->pid == own_pid && !wait_is_certain(node->wait) &&
                  !wait_has(node->wait, WAIT_STALLED)))
            node->is_free = true;
        else
            add_edge(graph, index, found);
    }
}

void wait_graph_build(struct wait_graph *graph, const struct report *report, bool with_sealed)
{
    *graph = (struct wait_graph){.report = report};
    if (!may_have_findings(report))
        return;
    for (size_t i = 0; i < report->processes.count; i++)
        add_process(graph, (int)i);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct wait_node *node = &graph->nodes.items[i];
        if (node->wait)
            add_wait(graph, i);
        const struct wait *own = node->thread ? node->thread->wait : NULL;
        if (with_sealed && own && wait_is_sealed(own) && !thread_is_halted(node->thread->state)) {
            node->wait = own;
            add_edge(graph, i, node->whole);
        }
        node->is_free |= !node->holders.list.count && !node->is_abandoned;
    }
}

void wait_graph_free(struct wait_graph *graph)
{
    VECTOR_EACH (node, &graph->nodes) {
        vector_free(&node->holders.list);
        vector_free(&node->waiters.list);
    }
    vector_free(&graph->nodes);
    key_map_free(&graph->by_id);
}

void wait_graph_spread(const struct wait_graph *graph, enum edge_direction direction, bool *marks,
                       struct node_list *nodes, size_t from)
{
    for (size_t at = from; at < nodes->list.count; at++) {
        const struct wait_node *node = &graph->nodes.items[nodes->list.items[at]];
        const struct node_list *next = direction == TO_HOLDERS ? &node->holders : &node->waiters;
        VECTOR_EACH (index, &next->list) {
            if (!marks[*index])
                vector_push(&nodes->list, *index);
            marks[*index] = true;
        }
    }
}
