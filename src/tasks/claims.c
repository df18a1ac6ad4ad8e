#include "tasks/claims.h"

void claim_add(struct claims *claims, struct claim claim)
{
    if (claim.lock)
        vector_push(&claims->list, claim);
}

size_t claims_resolve(struct claims *claims, struct claim question, uint64_t holders[MAX_CLAIMANTS])
{
    if (claims->sorted != claims->list.count)
        vector_sort_by(&claims->list, .lock);
    claims->sorted = claims->list.count;
    size_t count = 0, end = vector_upper_bound(&claims->list, .lock, question.lock);
    unsigned modes = 0;
    // Many may wait behind many readers, so only some of those are looked at.
    for (size_t at = end; at-- > 0 && end - at <= 4 * MAX_CLAIMANTS && count < MAX_CLAIMANTS;) {
        const struct claim *claim = &claims->list.items[at];
        if (claim->lock != question.lock)
            break;
        if (claim->epoch != question.epoch || claim->task == question.task ||
            !(claim->mode & question.mode))
            continue;
        modes |= claim->mode;
        size_t known = 0;
        while (known < count && holders[known] != claim->task)
            known++;
        holders[known] = claim->task;
        count += known == count;
    }
    return modes & CLAIM_EXCLUSIVE && count > 1 ? 0 : count;
}

uint64_t claims_holder(struct claims *claims, uint64_t lock, uint64_t epoch)
{
    uint64_t holders[MAX_CLAIMANTS];
    return claims_resolve(claims, (struct claim){lock, 0, CLAIM_EXCLUSIVE, epoch}, holders)
               ? holders[0]
               : 0;
}
