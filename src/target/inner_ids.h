/* The IDs by which a process in another PID namespace knows itself and its threads. */
#pragma once

#include "base/hash_map.h"
#include "target/target_record.h"

/* All zeros has looked nothing up. */
struct inner_ids {
    struct hash_map by_tid; /* only before Linux 4.1 */
};

/* 0 if it cannot be told. */
pid_t inner_id_of(struct inner_ids *ids, const struct target *target, pid_t tid);
void inner_ids_free(struct inner_ids *ids);
