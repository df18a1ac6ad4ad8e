/*
 * From a frame to its caller by the frame's machine code or its frame pointer: where there is no
 * rule, or the rule needs a register that we lack. Each result is checked against the stack.
 */
#pragma once

#include "unwind/sites.h"

/* `missing` is the register that the rule lacked, or NO_REGISTER. Failure leaves the cursor. */
enum step step_by_inference(struct walk *walk, struct site *site, unsigned missing,
                            struct cursor *cursor);

/* Steps by the site's rule as if the missing register had this value, and marks the result. */
enum step step_supposing(struct walk *walk, const struct site *site, unsigned missing,
                         uint64_t value, struct cursor *cursor);

/* How far above sp the frame's CFA is, at least. */
uint64_t least_frame_size(struct walk *walk, struct site *site, const struct cursor *cursor);
/* False if the rule goes by the frame pointer, and the code says that the size is another. */
bool frame_size_is_possible(struct walk *walk, struct site *site, const struct cursor *cursor,
                            uint64_t size);
