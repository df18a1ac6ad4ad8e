#include "diagnose/findings/cycles.h"

#include "report/finding_types.h"
#include "report/frame_roles.h"

static void mark_who_can_move(struct derivation *work, const bool *held_back)
{
    size_t count = work->graph.nodes.count;
    AUTO_OWNER(struct node_list, list) moving = {0};
    for (size_t i = 0; i < count; i++) {
        work->can_move[i] = held_back[i] || work->graph.nodes.items[i].is_free;
        if (work->can_move[i] && !held_back[i])
            vector_push(&moving.list, i);
    }
    wait_graph_spread(&work->graph, TO_WAITERS, work->can_move, &moving, 0);
}

static bool is_steady(const struct wait_node *node)
{
    // A thread that polls is never still, but cannot get the lock without changing its evidence.
    if (wait_has(node->wait, WAIT_POLLS) && node->wait->evidence.size && !wait_is_timed(node->wait))
        return true;
    return !wait_is_timed(node->wait) &&
           (node->thread ? node->thread->consistent : node->fiber->certain);
}

/* A default mutex that waits for its own or a dead owner may be serving as a semaphore. */
static bool is_certain(const struct wait_node *node, bool is_alone)
{
    const struct wait *wait = node->wait;
    return is_steady(node) && (wait->holder_count ? wait_is_certain(wait) : wait_is_sealed(wait)) &&
           !(is_alone && wait_ends_by(wait, BY_STRAY_UNLOCK));
}

/* A cycle is as certain as its weakest wait. For any other cause one certain waiter is enough. */
static struct finding *add_finding(struct derivation *work, enum finding_kind kind,
                                   struct node_list *nodes, bool is_cycle)
{
    size_t cause_count = nodes->list.count;
    VECTOR_EACH (index, &nodes->list)
        work->accounted[*index] = true;
    wait_graph_spread(&work->graph, TO_WAITERS, work->accounted, nodes, 0);
    array_sort_by(nodes->list.items + cause_count, nodes->list.count - cause_count, ITSELF);

    struct arena *arena = &work->report->arena;
    struct finding finding = {
        .kind = kind,
        .name = finding_types[kind].name,
        .certain = is_cycle,
        .tasks = arena_alloc(arena, (cause_count + 1) * sizeof(struct task_ref)),
        .blocked = arena_alloc(arena, (nodes->list.count - cause_count) * sizeof(struct task_ref)),
    };
    for (size_t i = 0; i < nodes->list.count; i++) {
        const struct wait_node *node = &work->graph.nodes.items[nodes->list.items[i]];
        work->in_finding[nodes->list.items[i]] = true;
        if (node->wait && i >= cause_count) {
            finding.blocked[finding.blocked_count++] = ref_to(work, node);
        } else if (node->wait) {
            finding.tasks[finding.task_count++] = ref_to(work, node);
            if (is_certain(node, is_cycle ? cause_count == 1 : node->is_abandoned) != is_cycle)
                finding.certain = !is_cycle;
        }
    }
    vector_push(&work->findings->list, finding);
    return vector_last(&work->findings->list);
}

/*
 * A deadlock is a set of nodes that all reach each other and nothing else. Sweeping backwards from
 * each node not yet swept leaves a start in every such set, and any other start is accounted for
 * by a later one.
 */
static void find_deadlocks(struct derivation *work)
{
    size_t count = work->graph.nodes.count;
    AUTO_FREE(bool) swept = xcalloc(2, count);
    bool *in_cycle = swept + count;
    memcpy(swept, work->accounted, count);
    AUTO_OWNER(struct node_list, list) starts = {0};
    AUTO_OWNER(struct node_list, list) nodes = {0};
    for (size_t i = 0; i < count; i++) {
        if (swept[i])
            continue;
        swept[i] = true;
        vector_push(&starts.list, i);
        vector_push(&nodes.list, i);
        wait_graph_spread(&work->graph, TO_WAITERS, swept, &nodes, nodes.list.count - 1);
    }
    while (starts.list.count) {
        size_t start = starts.list.items[--starts.list.count];
        if (work->accounted[start])
            continue;
        nodes.list.count = 0;
        in_cycle[start] = true;
        vector_push(&nodes.list, start);
        wait_graph_spread(&work->graph, TO_HOLDERS, in_cycle, &nodes, 0);
        add_finding(work, FINDING_DEADLOCK, &nodes, true);
    }
}

/* The node of the one thread that stands for a holder, or NULL. */
static const struct wait_node *holding_thread(const struct derivation *work,
                                              const struct holder *holder)
{
    size_t index = wait_graph_find(&work->graph, holder);
    const struct wait_node *node = index == NO_NODE ? NULL : &work->graph.nodes.items[index];
    if (!node || node->thread)
        return node;
    if (node->wait || !node->holders.list.count)
        return NULL;
    // A stop is of the whole process, so its first thread tells.
    const struct wait_node *first = &work->graph.nodes.items[node->holders.list.items[0]];
    return node->holders.list.count == 1 || first->thread->state == THREAD_STOPPED ? first : NULL;
}

/* A parent whose child is doing I/O, or sits in a handler, is ordinary. A lock's waiter is not. */
static bool is_suspended(const struct derivation *work, const struct wait *wait,
                         const struct holder *holder)
{
    const struct wait_node *node = holding_thread(work, holder);
    if (holder->stopped || (node && node->thread->state == THREAD_STOPPED))
        return true;
    if (wait->class != WAIT_LOCK)
        return false;
    if (!node)
        return holder->uninterruptible;
    const struct report_process *process = &work->report->processes.items[node->process];
    return node->thread->state == THREAD_UNINTERRUPTIBLE ||
           (node->thread->stack != NO_STACK &&
            first_signal_frame(&process->stacks.items[node->thread->stack]));
}

static bool waits_for_suspended(const struct derivation *work, const struct wait_node *node)
{
    if (!node->wait || (node->thread && thread_is_halted(node->thread->state)))
        return false;
    for (size_t i = 0; i < node->wait->holder_count; i++) {
        if (!is_suspended(work, node->wait, &node->wait->holders[i]))
            return false;
    }
    return true;
}

static void add_suspended_holder(const struct derivation *work, struct finding *finding,
                                 const struct holder *suspended)
{
    const struct wait_node *holder = holding_thread(work, suspended);
    if (!holder)
        return;
    finding->tasks[finding->task_count++] = ref_to(work, holder);
    finding->certain &= holder->thread->consistent || holder->thread->state != THREAD_SLEEPING;
}

struct held_node {
    const struct holder *holder; /* its first */
    size_t index;
};

static int compare_holders(const struct holder *left, const struct holder *right)
{
    if (left->pid != right->pid || left->tid != right->tid)
        return left->pid != right->pid ? left->pid - right->pid : left->tid - right->tid;
    return strcmp(left->fiber ? left->fiber : "", right->fiber ? right->fiber : "");
}

static int compare_held_nodes(const void *left_pointer, const void *right_pointer)
{
    const struct held_node *left = left_pointer, *right = right_pointer;
    int order = compare_holders(left->holder, right->holder);
    return order ? order : compare_u64(left->index, right->index);
}

/* One finding for each holder that the chosen nodes wait for. */
static void add_findings_by_holder(struct derivation *work, enum finding_kind kind,
                                   const bool *chosen)
{
    AUTO_VECTOR(struct held_node) all = {0};
    AUTO_OWNER(struct node_list, list) nodes = {0};
    for (size_t i = 0; i < work->graph.nodes.count; i++) {
        work->accounted[i] |= chosen[i];
        if (chosen[i])
            vector_push(&all, (struct held_node){work->graph.nodes.items[i].wait->holders, i});
    }
    vector_sort(&all, compare_held_nodes);
    VECTOR_EACH (held, &all) {
        vector_push(&nodes.list, held->index);
        if (held != vector_last(&all) && compare_holders(held->holder, held[1].holder) == 0)
            continue;
        struct finding *finding = add_finding(work, kind, &nodes, false);
        if (kind == FINDING_SUSPENDED_HOLDER)
            add_suspended_holder(work, finding, held->holder);
        nodes.list.count = 0;
    }
}

void find_cycles(struct derivation *work)
{
    size_t count = work->graph.nodes.count;
    AUTO_FREE(bool) chosen = xcalloc(count, sizeof(*chosen));

    mark_who_can_move(work, chosen);
    memcpy(work->accounted, work->can_move, count);
    for (size_t i = 0; i < count; i++)
        chosen[i] = work->graph.nodes.items[i].is_abandoned;
    add_findings_by_holder(work, FINDING_ABANDONED_LOCK, chosen);
    find_deadlocks(work);

    // What is left would move if no holder were suspended.
    for (size_t i = 0; i < count; i++) {
        chosen[i] = work->can_move[i] && waits_for_suspended(work, &work->graph.nodes.items[i]);
        work->accounted[i] = !work->can_move[i];
    }
    mark_who_can_move(work, chosen);
    for (size_t i = 0; i < count; i++)
        work->accounted[i] |= work->can_move[i];
    add_findings_by_holder(work, FINDING_SUSPENDED_HOLDER, chosen);
}

static void prove_by_standstill(const struct derivation *sealed, struct finding *finding)
{
    bool is_proven = !finding->certain && finding_is(finding, PROVES_HANG);
    for (size_t i = 0; is_proven && i < finding->task_count; i++) {
        const struct task_ref *task = &finding->tasks[i];
        size_t index =
            wait_graph_find(&sealed->graph, &(struct holder){task->pid, task->tid, task->fiber});
        const struct wait_node *node = index == NO_NODE ? NULL : &sealed->graph.nodes.items[index];
        is_proven = node && !sealed->can_move[node->whole] && is_steady(node) &&
                    (wait_is_sealed(node->wait) ||
                     (wait_is_certain(node->wait) && !wait_ends_by(node->wait, BY_STRAY_UNLOCK)));
    }
    finding->certain |= finding->rests_on_standstill = is_proven;
}

static bool has_sealed_wait(const struct wait_graph *graph)
{
    VECTOR_EACH (node, &graph->nodes)
        if (node->thread && node->thread->wait && wait_is_sealed(node->thread->wait))
            return true;
    return false;
}

void find_standstills(struct derivation *work)
{
    if (!has_sealed_wait(&work->graph))
        return;
    struct derivation sealed = *work;
    wait_graph_build(&sealed.graph, work->report, true);
    size_t count = sealed.graph.nodes.count, known = work->findings->list.count;
    AUTO_FREE(bool) none = xcalloc(count, sizeof(*none));
    mark_who_can_move(&sealed, none);
    VECTOR_EACH (finding, &work->findings->list)
        prove_by_standstill(&sealed, finding);

    // What only waits for the tasks of another finding is no news.
    AUTO_OWNER(struct node_list, list) explained = {0};
    for (size_t i = 0; i < count; i++) {
        sealed.accounted[i] = sealed.can_move[i] || work->in_finding[i];
        if (work->in_finding[i])
            vector_push(&explained.list, i);
    }
    wait_graph_spread(&sealed.graph, TO_WAITERS, sealed.accounted, &explained, 0);
    find_deadlocks(&sealed);
    for (size_t i = known; i < work->findings->list.count; i++)
        work->findings->list.items[i].rests_on_standstill = true;
    wait_graph_free(&sealed.graph);
}
