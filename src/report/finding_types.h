/* All that sets one kind of finding apart from the others, once it has been found. */
#pragma once

#include "report/report.h"

enum finding_trait {
    PROVES_HANG = 1,         /* if it is certain: nothing can end it */
    DESCRIBES = 2,           /* it accuses nobody, so it needs no word of doubt */
    FAILS_AFTER_TIME = 4,    /* --stuck-for counts it */
    WAITERS_ARE_BLOCKED = 8, /* `tasks` are the holders, and not those who wait */
    IS_SEQUENCE = 16,        /* each task waits for the next, so all must stay as they are */
    ENDS_IN_CAUSE = 32,      /* only the last task is to blame */
    ENDS_IN_HOLDER = 64,     /* the last task may be the holder */
    LISTS_WAITS = 128,       /* the text report shows each task's wait, in place of the summary */
    SHOWS_TASKS = 256,       /* it shows the first tasks after the summary */
    IS_CONDITION = 512,      /* of a whole, and may be newer than the waits of its tasks */
};

struct finding_type {
    const char *name;
    unsigned traits;
    const char *subtitle; /* follows the name; or NULL */
    void (*summarize)(struct text *text, const struct report *report,
                      const struct finding *finding);
};

extern const struct finding_type finding_types[FINDING_UNKNOWN + 1];

/* Whether it has any of these traits. */
static inline bool finding_is(const struct finding *finding, unsigned traits)
{
    return finding_types[finding->kind].traits & traits;
}

static inline struct finding finding_of_kind(enum finding_kind kind)
{
    return (struct finding){kind, finding_types[kind].name};
}

enum finding_kind finding_kind_named(const char *name);

struct task_refs {
    const struct task_ref *items;
    size_t count;
};

/* Those whose waits it is about. */
struct task_refs finding_waiters(const struct report *report, const struct finding *finding);
/* What follows its kind: " between 2 threads", ": its owner is gone"; or nothing. */
void describe_finding_subtitle(struct text *text, const struct report *report,
                               const struct finding *finding);
/* Sets its summary, which is one self-contained sentence, from the report as it is now. */
void summarize_finding(struct report *report, struct finding *finding);
