#include "tasks/holder_links.h"
#include "base/text.h"

struct offered_holder {
    struct task_identity identity;
    int thread;
    int fiber;
};

struct wanted_holder {
    struct wait *wait;
    struct offered_holder holder;
};

void holder_links_offer(struct holder_links *links, struct task_identity identity, ssize_t thread,
                        int fiber)
{
    vector_push(&links->offered, (struct offered_holder){identity, (int)thread, fiber});
}

void holder_links_want(struct holder_links *links, struct wait *wait, struct task_identity identity,
                       ssize_t thread)
{
    vector_push(&links->wanted, (struct wanted_holder){wait, {identity, (int)thread, NO_FIBER}});
}

/* Leaves the holder as it is unless exactly one task is that one. */
static void find_offered(const struct holder_links *links, struct offered_holder *holder)
{
    const struct task_identity *wanted = &holder->identity;
    const struct offered_holder *offered = links->offered.items, *match = NULL;
    for (size_t at = vector_upper_bound(&links->offered, .identity.key, wanted->key);
         at-- > 0 && offered[at].identity.key == wanted->key;) {
        if (offered[at].identity.copy != wanted->copy ||
            !same_string(offered[at].identity.runtime, wanted->runtime))
            continue;
        if (match)
            return;
        match = &offered[at];
    }
    if (match)
        *holder = *match;
}

static void link_holder(const struct holder_links *links, struct tasks *tasks,
                        struct wanted_holder *wanted)
{
    struct wait *wait = wanted->wait;
    struct offered_holder *found = &wanted->holder;
    if (found->identity.key)
        find_offered(links, found);
    if (found->fiber != NO_FIBER)
        wait->holders[wait->holder_count++].fiber = tasks->fibers.items[found->fiber].id;
    else if (found->thread != NO_THREAD)
        wait->holders[wait->holder_count++].tid = tasks->threads.items[found->thread].task.tid;
    else
        wait->ended_by |= BY_OUTSIDER;
}

void holder_links_finish(struct holder_links *links, struct tasks *tasks)
{
    if (links->wanted.count)
        vector_sort_by(&links->offered, .identity.key);
    struct wanted_holder *wanted = links->wanted.items;
    for (size_t first = 0, end = 0; first < links->wanted.count; first = end) {
        while (end < links->wanted.count && wanted[end].wait == wanted[first].wait)
            end++;
        wanted[first].wait->holders =
            arena_alloc(tasks->arena, (end - first) * sizeof(struct holder));
        for (size_t i = first; i < end; i++)
            link_holder(links, tasks, &wanted[i]);
    }
    vector_free(&links->offered);
    vector_free(&links->wanted);
}
