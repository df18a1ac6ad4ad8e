/* Whether a call can be the one that led to a frame. It tells live frames from stale ones. */
#pragma once

#include "unwind/walk.h"

enum edge {
    EDGE_WRONG,    /* it is no call, or its callee cannot be that function or jump to it */
    EDGE_POSSIBLE, /* the call is indirect, or the code has no known bounds */
    EDGE_VERIFIED,
};

/* Judges the call before return_address, given an address inside the supposed callee. */
enum edge edge_judge(struct unwinder *unwinder, uint64_t return_address, uint64_t callee_address);
/* The same for a whole frame, which may also be an interpreter's. */
enum edge edge_judge_caller(const struct walk *walk, const struct cursor *caller,
                            uint64_t callee_address);

/* The bounds of the function around address, where a module knows them. */
bool function_at(struct unwinder *unwinder, uint64_t address, struct symbol_match *function);
/* That function's code, in *buffer, which the caller frees. Size 0 if it is not known. */
struct span function_code(struct unwinder *unwinder, uint64_t address, uint8_t **buffer);
