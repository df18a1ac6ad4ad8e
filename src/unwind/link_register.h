/*
 * For architectures whose calls leave the return address in a register. A function that calls
 * saves it beside the frame pointer, in a record that may lie anywhere in its frame.
 */
#pragma once

#include "unwind/sites.h"

/* Sets the sp of a caller that was reached without a rule, from its own rule and frame pointer. */
void settle_sp(struct walk *walk, struct cursor *caller);

/* For an interrupted frame without a rule that has not saved the register. Failure leaves it. */
bool step_by_link_register(struct walk *walk, const struct site *site, struct cursor *cursor);

enum leafs_caller { CALLER_UNKNOWN, CALLER_LIKELY, CALLER_CERTAIN };

/*
 * A leaf that was read in place has lost its return address. Given its caller's record and where
 * that leads, moves `outer` back to the call to the leaf, if the function in between can be told.
 * That is certain if it has one such call, whose rule puts the record just there.
 */
enum leafs_caller find_leafs_caller(struct walk *walk, const struct cursor *leaf, uint64_t record,
                                    struct cursor *outer);
