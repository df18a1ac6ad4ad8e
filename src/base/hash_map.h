/* A map from 64-bit keys to 64-bit values (an index, or a pointer). All zeros is an empty map. */
#pragma once

#include "base/macros.h"

struct hash_slot {
    uint64_t key;
    uint64_t value;
    bool used;
};

struct hash_map {
    struct hash_slot *slots;
    size_t capacity;
    size_t count;
};

/* The key's value, or NULL. The pointer lasts until the next insertion. */
uint64_t *hash_map_find(const struct hash_map *map, uint64_t key);
/* Inserts or replaces. */
void hash_map_put(struct hash_map *map, uint64_t key, uint64_t value);
void hash_map_free(struct hash_map *map);

/* For maps of pointers: NULL where the key is absent. */
static inline void *hash_map_pointer(const struct hash_map *map, uint64_t key)
{
    const uint64_t *value = hash_map_find(map, key);
    return value ? (void *)(uintptr_t)*value : NULL;
}

/*
 * Folds one more word into a hash. A hash can tell that something has changed, or where to look. It
 * never says which thing this is: for a key of several parts there is key_map.h.
 */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
    // Without the first product, (1, 64) and (64, 1) would give the same.
    hash = (hash * 0xff51afd7ed558ccdU ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

/* The same for a string, which may be NULL. */
uint64_t hash_string(uint64_t hash, const char *string);
