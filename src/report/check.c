#include "report/check.h"

#include "report/filter.h"
#include "report/finding_types.h"

void find_ignored_tasks(const struct report *report, int index, const struct check_rules *rules,
                        struct key_map *ignored)
{
    VECTOR_EACH (expression, &rules->ignored)
        find_matching_tasks(report, index, expression, ignored);
}

bool are_all_ignored(const struct key_map *ignored, const struct task_ref *tasks, size_t count)
{
    for (const struct task_ref *task = tasks; task < tasks + count; task++)
        if (!key_map_find(ignored, task_key(task->process, task->tid, task->fiber)))
            return false;
    return true;
}

static bool is_ignored(const struct report *report, const struct finding *finding,
                       const struct key_map *ignored)
{
    struct task_refs waiters = finding_waiters(report, finding);
    // A task that is stuck only for holding a lock is no worse off than those behind it.
    if (finding->kind == FINDING_STUCK && finding->blocked_count)
        waiters.count = 0;
    return waiters.count + finding->blocked_count &&
           are_all_ignored(ignored, waiters.items, waiters.count) &&
           are_all_ignored(ignored, finding->blocked, finding->blocked_count);
}

struct verdict check_findings(const struct report *report, const struct check_rules *rules)
{
    struct verdict verdict = {.longest = -1};
    struct key_map ignored = {0};
    for (size_t i = 0; report->findings.count && i < report->processes.count; i++)
        find_ignored_tasks(report, (int)i, rules, &ignored);
    VECTOR_EACH (finding, &report->findings) {
        if (finding_is_harmless(finding) ||
            (rules->ignored.count && is_ignored(report, finding, &ignored)))
            continue;
        verdict.is_proven |=
            finding->certain && finding_is(finding, PROVES_HANG) && !finding->holds_up;
        if (finding_is(finding, FAILS_AFTER_TIME))
            verdict.longest = MAX(verdict.longest, finding->duration);
    }
    key_map_free(&ignored);
    return verdict;
}
