#include "cli/lasting.h"

#include "base/clock.h"
#include "cli/footprint.h"
#include "diagnose/parties.h"
#include "report/relevance.h"

#define FIRST_DUMPS 3
#define FIRST_INTERVAL (150 * MILLISECOND)
#define LATER_DUMPS 10

/* Threads that have not run were stuck before the first dump too. */
static int64_t lasted(const struct report *report, const struct finding *finding)
{
    struct party party;
    bool knows_sleep = same_string(finding->kind, "stuck") && finding->certain &&
                       finding->task_count && party_find(report, finding->tasks, &party) &&
                       party.thread && party.thread->has_asleep;
    // A holder may have idled for long before anyone wanted its lock.
    return knows_sleep && thread_activity(party.process, party.thread) == RELEVANCE_BLOCKED
               ? MAX(finding->duration, party.thread->asleep)
               : finding->duration;
}

int64_t longest_trouble(const struct report *report)
{
    int64_t longest = -1;
    VECTOR_EACH (finding, &report->findings)
        if (string_in(finding->kind,
                      LIST("deadlock", "abandoned_lock", "suspended_holder", "pileup", "stuck")))
            longest = MAX(longest, lasted(report, finding));
    return longest;
}

/* Only the last of the dumps is reported, but the processes have felt them all. */
static void add_earlier_pauses(struct report *report, const struct report *earlier)
{
    VECTOR_EACH (process, &report->processes)
        VECTOR_EACH (before, &earlier->processes)
            if (before->pid == process->pid)
                pause_add(&process->pause, before->pause);
}

struct error *dump_repeatedly(struct dumper *dumper, const struct dump_settings *settings,
                              struct progress *progress, int64_t patience, struct report *report)
{
    int64_t end = NO_DEADLINE;
    for (int taken = 1;; taken++) {
        // A slow dump may end after the time is up, and still be of a moment before.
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
        add_earlier_pauses(&next, report);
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
