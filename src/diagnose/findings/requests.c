#include "diagnose/findings/requests.h"

#include "report/finding_types.h"
#include "report/relevance.h"

/* A shorter one is only a client and its server, which the wait itself says. */
#define LEAST_LENGTH 3

struct search {
    VECTOR(struct task_ref) path;
    struct hash_map unvisited; /* pid -> its index, plus 1; or 0 */
};

/* The index of a process that it waits for and that is not on the path, or -1. */
static int next_process(const struct search *search, const struct wait *wait)
{
    for (size_t i = 0; wait && wait->peer && i < wait->holder_count; i++) {
        const uint64_t *number = hash_map_find(&search->unvisited, (uint64_t)wait->holders[i].pid);
        if (number && *number)
            return (int)*number - 1;
    }
    return -1;
}

/*
 * The thread that has passed the request on. The kernel does not say which, so it is the one that
 * has waited longest. An event loop, which has no such time, stands for its whole process.
 */
static const struct report_thread *find_asker(const struct search *search,
                                              const struct report_process *process)
{
    const struct report_thread *asker = NULL;
    VECTOR_EACH (thread, &process->threads) {
        const struct wait *wait = thread->wait;
        if (next_process(search, wait) >= 0 &&
            (wait->unanswered || !wait_has(wait, WAIT_ASKS) || wait_has(wait, WAIT_STALLED)) &&
            (!asker || wait->unanswered > asker->wait->unanswered))
            asker = thread;
    }
    return asker;
}

static pid_t most_telling(const struct report_process *process)
{
    const struct report_thread *best = process->threads.items;
    VECTOR_EACH (thread, &process->threads)
        best = thread_activity(process, thread) < thread_activity(process, best) ? thread : best;
    return best ? best->tid : process->pid;
}

void find_request_chain(struct report *report, struct findings *findings)
{
    VECTOR_EACH (finding, &findings->list)
        if (finding_is(finding, IS_SEQUENCE) && finding->tasks->process == 0)
            return;
    AUTO_OWNER(struct search, path) search = {0};
    for (size_t i = 0; i < report->processes.count; i++)
        if (report->processes.items[i].threads.count)
            hash_map_put(&search.unvisited, (uint64_t)report->processes.items[i].pid, i + 1);
    for (int index =
             report->processes.count < LEAST_LENGTH || !report->processes.items->threads.count ? -1
                                                                                               : 0;
         index >= 0;) {
        const struct report_process *process = &report->processes.items[index];
        hash_map_put(&search.unvisited, (uint64_t)process->pid, 0);
        const struct report_thread *asker = find_asker(&search, process);
        vector_push(&search.path, (struct task_ref){index, process->pid,
                                                    asker ? asker->tid : most_telling(process)});
        index = asker ? next_process(&search, asker->wait) : -1;
    }
    hash_map_free(&search.unvisited);
    if (search.path.count < LEAST_LENGTH)
        return;
    struct finding finding = finding_of_kind(FINDING_CHAIN);
    finding.task_count = search.path.count;
    finding.tasks =
        arena_copy(&report->arena, search.path.items, search.path.count * sizeof(*finding.tasks));
    vector_push(&findings->list, finding);
}
