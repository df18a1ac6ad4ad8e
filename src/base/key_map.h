/*
 * A map whose keys have several parts. Keys are compared whole, so two are never taken for one.
 * All zeros is an empty map.
 */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"

/* The parts that are not needed stay 0 or NULL. */
struct key {
    uint64_t word[5];
    const char *string[2];
};

#define KEY(...) ((struct key){{__VA_ARGS__}})
#define STRING_KEY(...) ((struct key){.string = {__VA_ARGS__}})

struct key_map {
    struct hash_map by_hash;
    struct arena entries;
};

/* An order for sorting, in which only equal keys give 0. */
int key_compare(const struct key *left, const struct key *right);

/* The key's value, or NULL. The pointer lasts as long as the map. */
uint64_t *key_map_find(const struct key_map *map, struct key key);
/* Inserts or replaces. The key's strings are copied. */
void key_map_put(struct key_map *map, struct key key, uint64_t value);
void key_map_free(struct key_map *map);

/* For maps of pointers: NULL where the key is absent. */
static inline void *key_map_pointer(const struct key_map *map, struct key key)
{
    const uint64_t *value = key_map_find(map, key);
    return value ? (void *)(uintptr_t)*value : NULL;
}
