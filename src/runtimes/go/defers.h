/* The locks that a goroutine has deferred to unlock. Nothing else shows who has one. */
#pragma once

#include "runtimes/go/code.h"
#include "runtimes/go/layout.h"

struct go_claim {
    uint64_t lock;
    uint64_t sp; /* of the frame that has deferred it */
    bool is_shared;
};

struct go_claims {
    VECTOR(struct go_claim) list;
};

/* Set the first three. */
struct go_defers {
    const struct go_code *code;
    const struct go_layout *layout;
    struct memory *memory; /* the stacks' copy, and the running process for all else */
    struct hash_map frames, wrappers;
    struct arena arena;
};

/* Both append. The first takes one frame, and says whether its function can have any. The second
 * takes the list in a goroutine's record. */
bool go_claims_in_frame(struct go_defers *defers, uint64_t address, uint64_t sp,
                        struct go_claims *claims);
void go_claims_in_list(struct go_defers *defers, uint64_t first, struct go_claims *claims);
void go_defers_free(struct go_defers *defers);
