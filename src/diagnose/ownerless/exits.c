/* Many a server starts its threads and returns from `main`, so that alone says nothing. */
#include "diagnose/ownerless/exits.h"

#include "report/finding_types.h"

void judge_exit(struct inquiry *inquiry, const struct observation *seen)
{
    if (!seen->is_owed && inquiry->process->vitals.listener_count)
        return;
    struct finding finding = finding_of_kind(FINDING_EXIT_BLOCKED);
    finding.tasks =
        arena_alloc(&inquiry->report->arena, seen->tasks.list.count * sizeof(*finding.tasks));
    VECTOR_EACH (id, &seen->tasks.list) {
        struct task_view view;
        if (!inquiry_find(inquiry, *id, &view))
            continue;
        if (!seen->is_owed && (!view.wait || view.wait->class == WAIT_LOCK ||
                               inquiry_has_accused(inquiry, &view, FAILS_AFTER_TIME)))
            return;
        finding.tasks[finding.task_count++] = inquiry_ref(inquiry, &view);
    }
    finding.evidence = seen->evidence;
    finding.holds_up =
        seen->is_owed || !inquiry_is_serving(inquiry) ? HOLDS_UP_WORK : HOLDS_UP_NOTHING;
    if (finding.task_count)
        inquiry_add(inquiry, finding);
}
