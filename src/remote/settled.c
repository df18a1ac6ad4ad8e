#include "remote/settled.h"

#include "base/clock.h"
#include "base/race_point.h"
#include "base/vector.h"

#define USUAL_ROUNDS 5
#define ITEMS_BETWEEN_CLOCK_READS 256
#define NAP_STEP (25 * MICROSECOND)
#define LONGEST_NAP MILLISECOND

struct unsettled {
    size_t item;
    uint64_t reading;
};

bool read_settled(struct settling settling)
{
    AUTO_VECTOR(struct unsettled) left = {0};
    for (size_t item = 0; item < settling.count; item++)
        vector_push(&left, (struct unsettled){item, READING_TORN});
    int64_t deadline = settling.deadline ?: NO_DEADLINE, end = NO_DEADLINE;
    for (int round = 1;; round++) {
        bool is_last = round >= USUAL_ROUNDS && deadline_passed(end);
        size_t kept = 0, count = 0;
        VECTOR_EACH (each, &left) {
            if (++count % ITEMS_BETWEEN_CLOCK_READS == 0 && deadline_passed(deadline))
                return false;
            uint64_t reading = settling.read(settling.context, each->item);
            bool is_settled = reading == READING_FINAL || (reading && reading == each->reading);
            if ((is_settled || is_last) && settling.take &&
                !settling.take(settling.context, each->item, is_settled))
                return false;
            if (!is_settled)
                left.items[kept++] = (struct unsettled){each->item, reading};
        }
        left.count = kept;
        if (!kept || is_last)
            return !kept;
        end = MIN(end, MIN(clock_now() + settling.patience, deadline));
        if (settling.patience)
            clock_sleep(MIN((round - 1) * NAP_STEP, LONGEST_NAP));
        race_point("between_readings");
        if (settling.cache)
            page_cache_forget(settling.cache);
        if (settling.forget)
            settling.forget(settling.context);
    }
}
