#include "tasks/holder_links.h"

struct offered_holder {
    uint64_t identity;
    int thread;
    int fiber;
};

struct wanted_holder {
    struct wait *wait;
    struct offered_holder holder;
};

void holder_links_offer(struct holder_links *links, uint64_t identity, ssize_t thread, int fiber)
{
    vector_push(&links->offered, (struct offered_holder){identity, (int)thread, fiber});
}

void holder_links_want(struct holder_links *links, struct wait *wait, uint64_t identity,
                       ssize_t thread)
{
    vector_push(&links->wanted, (struct wanted_holder){wait, {identity, (int)thread, NO_FIBER}});
}

static void find_offered(const struct holder_links *links, struct offered_holder *holder)
{
    size_t after = vector_upper_bound(&links->offered, holder->identity);
    const struct offered_holder *offered = links->offered.items;
    if (after && offered[after - 1].identity == holder->identity &&
        (after == 1 || offered[after - 2].identity != holder->identity))
        *holder = offered[after - 1];
}

static void link_holder(const struct holder_links *links, struct tasks *tasks,
                        struct wanted_holder *wanted)
{
    struct wait *wait = wanted->wait;
    struct offered_holder *found = &wanted->holder;
    if (found->identity)
        find_offered(links, found);
    if (found->fiber != NO_FIBER)
        wait->holders[wait->holder_count++].fiber = tasks->fibers.items[found->fiber].id;
    else if (found->thread != NO_THREAD)
        wait->holders[wait->holder_count++].tid = tasks->threads.items[found->thread].task.tid;
    else
        wait->certain = false;
}

void holder_links_finish(struct holder_links *links, struct tasks *tasks)
{
    if (links->wanted.count)
        vector_sort(&links->offered, compare_leading_u64);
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
