/*
 * Rust's locks have no owner, but a thread that has one has a guard, and DWARF says where. A guard
 * that was dropped or moved stays in scope, so this is only ever a guess.
 */
#pragma once

#include "values/variables.h"

struct rust_guard {
    struct address_range lock; /* the part of it that threads wait on */
    size_t thread;
    bool is_shared;
    bool mode_is_a_guess; /* it is that only if the lock is an RwLock of std */
    bool may_be_taking;   /* the code compares first, which in std only takes a lock */
};

struct rust_guards {
    VECTOR(struct rust_guard) list;
};

/* Appends those in the view's trace. */
void rust_find_guards(struct frame_view view, size_t thread, struct rust_guards *guards);
/* The pointer `self` of the newest frame whose self is of a type with one of these names; or 0. */
uint64_t rust_find_self(struct frame_view view, const char *const *types);
