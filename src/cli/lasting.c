#include "cli/lasting.h"

#include "base/clock.h"
#include "cli/footprint.h"
#include "report/finding_types.h"
#include "report/relevance.h"
#include "report/task_view.h"

#define FIRST_DUMPS 3
#define FIRST_INTERVAL (150 * MILLISECOND)
#define LATER_DUMPS 10

/* Threads that have not run were stuck before the first dump too. */
static int64_t lasted(const struct report *report, const struct finding *finding)
{
    struct task_view view;
    bool knows_sleep = finding->kind == FINDING_STUCK && finding->certain && finding->task_count &&
                       task_view_find(report, finding->tasks, &view) && view.thread &&
                       view.thread->has_asleep;
    // A holder may have idled for long before anyone wanted its lock.
    return knows_sleep && thread_activity(view.process, view.thread) == RELEVANCE_BLOCKED
               ? MAX(finding->duration, view.thread->asleep)
               : finding->duration;
}

int64_t longest_trouble(const struct report *report)
{
    int64_t longest = -1;
    VECTOR_EACH (finding, &report->findings)
        if (finding_is(finding, FAILS_AFTER_TIME))
            longest = MAX(longest, lasted(report, finding));
    return longest;
}

struct error *dump_repeatedly(struct dumper *dumper, const struct dump_settings *settings,
                              struct progress *progress, int64_t patience, struct report *report)
{
    int64_t end = NO_DEADLINE;
    for (int taken = 1;; taken++) {
        // A slow dump may end after the time is up, and still show a time before that.
        bool is_over = deadline_passed(end);
        struct report next = {0};
        struct error *error = dump_with_backstop(dumper, settings, &next);
        footprint_relax();
        if (error) {
            report_free(&next);
            if (taken == 1)
                return error;
            error_free(error);
            return NULL;
        }
        progress_add(progress, &next);

        report_free(report);
        *report = next;
        int64_t trouble = longest_trouble(report);
        end = MIN(end, clock_now() + patience);
        if ((patience && (trouble >= patience || report_has_certain_hang(report))) ||
            (taken >= FIRST_DUMPS && (trouble < 0 || is_over)))
            return NULL;
        int64_t left = MIN(patience - trouble, end - clock_now());
        clock_sleep(taken < FIRST_DUMPS
                        ? FIRST_INTERVAL
                        : MAX(MIN(left, MAX(patience / LATER_DUMPS, FIRST_INTERVAL)), MILLISECOND));
    }
}
