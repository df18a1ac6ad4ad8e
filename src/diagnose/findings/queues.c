#include "diagnose/findings/queues.h"

#include "report/finding_types.h"
#include "report/frame_roles.h"
#include "report/relevance.h"

struct queued {
    struct key lock; /* its holder, address and name */
    size_t node;
};

static int compare_queued(const void *left_item, const void *right_item)
{
    const struct queued *left = left_item, *right = right_item;
    return key_compare(&left->lock, &right->lock) ?: compare_u64(left->node, right->node);
}

/* One instant says nothing about a fiber's queue, unless its lock can be read again. */
static bool is_queued(const struct derivation *work, size_t index)
{
    const struct wait_node *node = &work->graph.nodes.items[index];
    return node->wait && node->wait->class == WAIT_LOCK && node->holders.list.count == 1 &&
           !work->in_finding[index] && (node->thread || node->wait->evidence.size);
}

static const struct report_stack *stack_of(const struct derivation *work,
                                           const struct wait_node *node)
{
    return report_stack_at(&work->report->processes.items[node->process],
                           node->thread ? node->thread->stack : node->fiber->stack);
}

/* On a future, a condition or a queue: nothing says that anyone will ever end that. */
static bool waits_for_nobody(const struct wait_node *node)
{
    const struct wait *wait = node->thread  ? node->thread->wait
                              : node->fiber ? node->fiber->wait
                                            : NULL;
    return wait && !wait->holder_count && wait->class != WAIT_TIME && wait->class != WAIT_PEER &&
           !same_string(wait->kind, "syscall");
}

static void add_pileup(struct derivation *work, const struct queued *queue, size_t count)
{
    const struct wait_node *nodes = work->graph.nodes.items, *first = &nodes[queue->node];
    const struct wait_node *holder = &nodes[first->holders.list.items[0]];
    // A whole process holds a file lock, and its first thread stands for it.
    if (!holder->thread && !holder->fiber && holder->holders.list.count)
        holder = &nodes[holder->holders.list.items[0]];
    // An interpreter's lock is handed over within milliseconds, so one waiter is a queue.
    if ((count < 2 && !wait_has(first->wait, WAIT_GLOBAL) && !waits_for_nobody(holder)) ||
        (!holder->thread && !holder->fiber) ||
        waits_for_its_turn(work->report, &work->report->processes.items[first->process],
                           first->wait, stack_of(work, first)))
        return;
    struct arena *arena = &work->report->arena;
    struct task_ref cause = ref_to(work, holder);
    struct finding finding = finding_of_kind(FINDING_PILEUP);
    finding.tasks = arena_copy(arena, &cause, sizeof(cause));
    finding.task_count = 1;
    finding.blocked = arena_alloc(arena, count * sizeof(cause));
    for (; finding.blocked_count < count; queue++)
        finding.blocked[finding.blocked_count++] = ref_to(work, &nodes[queue->node]);
    vector_push(&work->findings->list, finding);
}

void find_pileups(struct derivation *work)
{
    AUTO_VECTOR(struct queued) all = {0};
    for (size_t i = 0; i < work->graph.nodes.count; i++) {
        const struct wait_node *node = &work->graph.nodes.items[i];
        if (!is_queued(work, i))
            continue;
        struct key lock = {{node->holders.list.items[0], node->wait->address},
                           {node->wait->object}};
        vector_push(&all, (struct queued){lock, i});
    }
    vector_sort(&all, compare_queued);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && key_compare(&all.items[end].lock, &all.items[first].lock) == 0)
            end++;
        add_pileup(work, all.items + first, end - first);
    }
}

/* The one task, of those that wait for nobody in the report, that holds the others up; or NO_NODE.
 */
static size_t find_end(const struct derivation *work, const struct node_list *reached, bool is_hung)
{
    size_t counts[RELEVANCE_HOUSEKEEPING + 1] = {0}, ends[RELEVANCE_HOUSEKEEPING + 1];
    VECTOR_EACH (index, &reached->list) {
        const struct wait_node *node = &work->graph.nodes.items[*index];
        if (work->in_finding[*index])
            return NO_NODE;
        if (node->holders.list.count || !node->thread)
            continue;
        enum relevance activity =
            thread_activity(&work->report->processes.items[node->process], node->thread);
        counts[activity]++;
        ends[activity] = *index;
    }
    enum relevance best = RELEVANCE_RUNNING;
    while (best < RELEVANCE_HOUSEKEEPING && !counts[best])
        best++;
    bool is_telling = best == RELEVANCE_BLOCKED ||
                      (is_hung && (best != RELEVANCE_RUNNING || !counts[RELEVANCE_BLOCKED]));
    return counts[best] == 1 && is_telling ? ends[best] : NO_NODE;
}

static bool runs_script(const struct derivation *work, const struct wait_node *node)
{
    const struct report_stack *stack =
        node->thread
            ? report_stack_at(&work->report->processes.items[node->process], node->thread->stack)
            : NULL;
    return stack && stack_has_script(stack);
}

/* A script that polls spends its time in `sleep`, which explains nothing. */
static bool only_sleeps_for_script(const struct derivation *work, const struct wait_node *end,
                                   const struct wait_node *waiter)
{
    return end->thread->wait && end->thread->wait->class == WAIT_TIME && !runs_script(work, end) &&
           runs_script(work, waiter);
}

void find_chain(struct derivation *work, bool is_hung)
{
    // The first process's node comes first, and then its main thread's.
    const size_t root = 1, count = work->graph.nodes.count;
    const struct wait_node *nodes = work->graph.nodes.items;
    if (count <= root || !nodes[root].thread)
        return;
    AUTO_FREE(size_t) came_from = xcalloc(count, sizeof(*came_from));
    AUTO_OWNER(struct node_list, list) reached = {0};
    vector_push(&reached.list, root);
    came_from[root] = root + 1;
    // The way from parent to child is the one that a reader knows, so descriptors come second.
    for (int with_peers = 0; with_peers <= 1; with_peers++) {
        for (size_t at = 0; at < reached.list.count; at++) {
            size_t from = reached.list.items[at];
            if (!with_peers && nodes[from].wait && nodes[from].wait->class == WAIT_PEER)
                continue;
            VECTOR_EACH (next, &nodes[from].holders.list) {
                if (!came_from[*next])
                    vector_push(&reached.list, *next);
                came_from[*next] = came_from[*next] ?: from + 1;
            }
        }
    }
    size_t end = find_end(work, &reached, is_hung), length = 1;
    if (end == NO_NODE)
        return;
    size_t waiter = came_from[end] - 1;
    while (!nodes[waiter].thread)
        waiter = came_from[waiter] - 1;
    if (only_sleeps_for_script(work, &nodes[end], &nodes[waiter]))
        end = waiter;
    if (nodes[end].process == nodes[root].process)
        return;
    for (size_t at = end; at != root; at = came_from[at] - 1)
        length += nodes[at].thread || nodes[at].fiber;
    struct finding finding = finding_of_kind(FINDING_CHAIN);
    finding.tasks = arena_alloc(&work->report->arena, length * sizeof(*finding.tasks));
    finding.task_count = length;
    for (size_t at = end; length; at = came_from[at] - 1)
        if (nodes[at].thread || nodes[at].fiber)
            finding.tasks[--length] = ref_to(work, &nodes[at]);
    vector_push(&work->findings->list, finding);
}
