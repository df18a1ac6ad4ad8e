#include "cli/lasting.h"

#include "base/clock.h"
#include "cli/footprint.h"

#define FIRST_DUMPS 3
#define FIRST_INTERVAL (150 * MILLISECOND)
#define LATER_DUMPS 10

struct error *dump_repeatedly(struct dumper *dumper, const struct dump_settings *settings,
                              struct progress *progress, int64_t patience, struct report *report)
{
    int64_t end = NO_DEADLINE;
    for (int taken = 1;; taken++) {
        // A slow dump may end after the time is up, and still show a time before that.
        bool is_over = taken > FIRST_DUMPS && deadline_passed(end);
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
        bool is_undecided = progress_add(progress, &next);

        report_free(report);
        *report = next;
        struct verdict verdict = check_findings(report, progress_rules(progress));
        int64_t trouble = MAX(verdict.longest, is_undecided ? 0 : -1);
        // Trouble that the first dumps show gets the whole time.
        end = taken <= FIRST_DUMPS ? clock_now() + patience : end;
        if ((patience && (trouble >= patience || verdict.is_proven)) ||
            (taken >= FIRST_DUMPS && (trouble < 0 || is_over)))
            return NULL;
        int64_t left = MIN(patience - trouble, end - clock_now());
        clock_sleep(taken < FIRST_DUMPS
                        ? FIRST_INTERVAL
                        : MAX(MIN(left, MAX(patience / LATER_DUMPS, FIRST_INTERVAL)), MILLISECOND));
    }
}
