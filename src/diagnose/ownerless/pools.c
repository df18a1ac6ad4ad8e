#include "diagnose/ownerless/pools.h"

#include "report/finding_types.h"

#include <ctype.h>

#define MOST_NAMES_COMPARED 16

const char *name_pool_by_threads(struct report *report, const struct task_ref *tasks, size_t count)
{
    const char *first = NULL;
    size_t length = 0;
    for (size_t i = 0; i < MIN(count, MOST_NAMES_COMPARED); i++) {
        struct task_view view;
        const char *name = task_view_find(report, &tasks[i], &view) && view.thread
                               ? thread_name(view.thread)
                               : NULL;
        if (!name)
            return NULL;
        first = first ?: name;
        size_t shared = 0;
        while (name[shared] && name[shared] == first[shared])
            shared++;
        length = i ? MIN(length, shared) : shared;
    }
    while (length && isdigit((unsigned char)first[length - 1]))
        length--;
    while (length && strchr("-_ #:.", first[length - 1]))
        length--;
    return length ? arena_strndup(&report->arena, first, length) : NULL;
}

/* How long a fiber has slept is seldom known, so only the recheck can tell. */
static bool is_blocked(const struct task_view *view, enum pool_unit unit)
{
    const struct wait *wait = view->wait;
    if (!wait || wait_has(wait, WAIT_GLOBAL) ||
        (unit == POOL_OF_WORKERS && wait_has(wait, WAIT_IDLE)))
        return false;
    return view->fiber || ((view->thread->state != THREAD_RUNNING || wait_has(wait, WAIT_POLLS)) &&
                           (wait->class != WAIT_TIME || wait_has(wait, WAIT_IS_LONG)));
}

static struct task_ref *refs_of(const struct inquiry *inquiry, const struct task_ids *ids,
                                size_t *count)
{
    struct task_ref *refs = arena_alloc(&inquiry->report->arena, ids->list.count * sizeof(*refs));
    struct task_view view;
    VECTOR_EACH (id, &ids->list)
        if (inquiry_find(inquiry, *id, &view))
            refs[(*count)++] = inquiry_ref(inquiry, &view);
    return refs;
}

void judge_pool(struct inquiry *inquiry, const struct observation *seen)
{
    bool any_timed = false, all_in_deadlock = seen->tasks.list.count, any_thread = false;
    VECTOR_EACH (id, &seen->tasks.list) {
        struct task_view view;
        if (!inquiry_find(inquiry, *id, &view) || !is_blocked(&view, seen->pool.unit))
            return;
        any_timed |= wait_is_timed(view.wait) || (view.thread && !view.thread->consistent);
        any_thread |= view.thread != NULL;
        all_in_deadlock &= inquiry_has_accused(inquiry, &view, LISTS_WAITS);
    }
    struct finding finding = finding_of_kind(FINDING_POOL_EXHAUSTED);
    finding.tasks = refs_of(inquiry, &seen->tasks, &finding.task_count);
    finding.blocked = refs_of(inquiry, &seen->waiters, &finding.blocked_count);
    if (!finding_first_task(&finding))
        return;
    finding.certain = seen->is_proven && !any_timed;
    finding.holds_up = finding.certain && any_thread ? NULL : HOLDS_UP_WORK;
    finding.evidence = seen->evidence;
    finding.order = all_in_deadlock;
    finding.pool = arena_copy(&inquiry->report->arena, &seen->pool, sizeof(seen->pool));
    if (!finding.pool->name && finding.pool->unit == POOL_OF_WORKERS)
        finding.pool->name =
            name_pool_by_threads(inquiry->report, finding.tasks, finding.task_count);
    inquiry_add(inquiry, finding);
}
