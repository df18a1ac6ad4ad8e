/*
 * What tasks wait for. A task knows only the list that it is in. The lock, channel or task that the
 * list belongs to is found before the stop, among the values on a waiter's stack.
 */
#pragma once

#include "runtimes/julia/inventory.h"
#include "runtimes/julia/values.h"
#include "tasks/wait_forms.h"

struct julia_waitable {
    const struct wait_form *kind;
    uint64_t address;
    /* These must be the same in the stop, or the value has been collected since. */
    uint64_t tag;
    struct field_place link;
    uint64_t link_value;

    struct field_place holder; /* a lock's */
};

struct julia_waits {
    VECTOR(struct julia_waitable) list;
    struct hash_map by_queue; /* an index into the list */
};

/* While the target runs, from an inventory of that time. */
void julia_waits_find(struct julia_waits *waits, const struct julia_inventory *inventory,
                      struct julia_values *values);
void julia_waits_free(struct julia_waits *waits);

/* Sets each task's `wait`, and confirms the holders, which are no garbage. */
void julia_waits_mark(const struct julia_waits *waits, struct julia_inventory *inventory);
