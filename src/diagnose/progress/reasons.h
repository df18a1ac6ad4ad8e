/* Why a task that gets nowhere is stuck, and not idle. */
#pragma once

#include "diagnose/progress/history.h"
#include "report/task_view.h"

/* The strongest come first. */
enum reason {
    REASON_SPINS,
    REASON_BLOCKED, /* its own work waits: for a lock, for room to write, for a disk */
    REASON_ASKED,   /* it has sent a request, which has no answer */
    REASON_MAY_ASK, /* it waits for a server or inside a library, perhaps for an answer */
    REASON_WAITS,   /* in the program's code, for something that others may bring about */
    REASON_NAPS,
    REASON_IDLE,
};

struct suspect {
    struct task_ref ref;
    struct task_view view;
    const struct task_history *history;
    enum reason reason;
    int64_t lasted; /* for how long it has got nowhere */
};

struct suspects {
    VECTOR(struct suspect) list;
    bool is_undecided; /* some thread may be spinning */
};

/* Lists the tasks that have got nowhere. The history has just been given that process. */
void find_suspects(const struct report *report, int index, const struct history *history,
                   struct suspects *suspects);
/* For one that spins: the deepest frame that it has not left. Else NULL. */
const struct report_frame *suspect_loop(const struct suspect *suspect);
