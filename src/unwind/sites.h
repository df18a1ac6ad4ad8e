/* All that is known about unwinding at one pc, found once for the dump. */
#pragma once

#include "unwind/walk.h"

#define MOST_PLAIN_SAVES 12

enum site_kind {
    SITE_PLAIN, /* RULE_LOCATIONS, and `plain` says all: nearly every frame */
    SITE_RULE,
    SITE_SIGRETURN,
    SITE_ENTRY, /* no frame: the base of a fiber */
    SITE_NO_RULE,
    SITE_NOT_CODE,
};

/* The CFA is a register plus an offset, and the rest is saved at offsets from the CFA. */
struct plain_rule {
    uint8_t base;
    uint8_t saved_count;
    uint8_t saved[MOST_PLAIN_SAVES];
    uint32_t kept; /* the registers that keep their values unless they are saved */
    int32_t cfa_offset;
    int32_t return_address_at;
    int32_t saved_at[MOST_PLAIN_SAVES];
};

struct site {
    uint64_t pc;
    enum site_kind kind;
    struct site *last_caller; /* saves the lookup in recursion, and in stacks that are alike */
    struct plain_rule plain;
    struct unwind_rule rule;
    struct code_source *source;  /* of the rule or the entry; NULL for a module */
    struct inference *inference; /* what the machine code says, once it was needed */
};

/* Lasts as long as the unwinder. Addresses that are no code share one site, whose pc is 0. */
struct site *site_find(struct unwinder *unwinder, uint64_t pc, bool exact_pc);
