#include "diagnose/ownerless/ownerless.h"

#include "diagnose/ownerless/abandoned.h"
#include "diagnose/ownerless/exits.h"
#include "diagnose/ownerless/pools.h"
#include "diagnose/ownerless/unknown_pools.h"
#include "report/finding_types.h"

void derive_ownerless_findings(struct report *report, struct findings *findings)
{
    struct inquiry inquiry = {report, findings};
    VECTOR_EACH (finding, &findings->list)
        inquiry_note_accused(&inquiry, finding);
    for (size_t i = 0; i < report->processes.count; i++) {
        const struct observations *observed = &report->processes.items[i].observed;
        if (!observed->list.count)
            continue;
        inquiry_turn_to(&inquiry, (int)i);
        VECTOR_EACH (seen, &observed->list)
            if (seen->kind == POOL_IS_FULL)
                judge_pool(&inquiry, seen);
        judge_abandoned_waits(&inquiry);
        VECTOR_EACH (seen, &observed->list)
            if (seen->kind == EXIT_IS_AWAITED)
                judge_exit(&inquiry, seen);
    }
    find_unknown_pools(&inquiry);
    inquiry_free(&inquiry);
}
