/*
 * Many locks record no owner. A task claims one if it shows a sign of having it, such as a deferred
 * unlock or a guard in scope. A sign may be stale, so a claim counts only where none contradicts
 * it.
 */
#pragma once

#include "base/vector.h"

#define MAX_CLAIMANTS 16

enum claim_mode { CLAIM_EXCLUSIVE = 1, CLAIM_SHARED = 2 };

struct claim {
    uint64_t lock;
    uint64_t task; /* any number but 0 */
    enum claim_mode mode;
    uint64_t epoch; /* where a collector moves locks: the time at which that was its address */
};

/* All zeros has none. The owner frees the list. */
struct claims {
    VECTOR(struct claim) list;
    size_t sorted;
};

/* One on the address 0 is ignored. */
void claim_add(struct claims *claims, struct claim claim);
/*
 * The holders of question.lock that have claimed it in one of the modes of question.mode, leaving
 * out question.task. Returns how many, which is 0 if they cannot all have it.
 */
size_t claims_resolve(struct claims *claims, struct claim question,
                      uint64_t holders[MAX_CLAIMANTS]);
/* The only exclusive claimant, or 0. */
uint64_t claims_holder(struct claims *claims, uint64_t lock, uint64_t epoch);
