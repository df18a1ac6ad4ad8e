/* The copier of snapshot/copier.h: from the live target into the workspace. */
#pragma once

#include "capture/workspace.h"
#include "snapshot/copier.h"
#include "target/target.h"

struct recorder {
    struct copier copier;
    struct target *target;
    struct workspace *workspace;
    unsigned round; /* what is copied is logged for this round, or for EVERY_ROUND */
};

void recorder_init(struct recorder *recorder, struct target *target, struct workspace *workspace);
/* One range, up to its first unreadable byte. */
struct span recorder_copy(struct recorder *recorder, uint64_t start, uint64_t end);
/* Records bytes of the target that were got in another way. */
struct span recorder_keep(struct recorder *recorder, struct span bytes);
