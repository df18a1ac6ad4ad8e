#include "base/key_map.h"

#include <string.h>

struct entry {
    struct key key;
    uint64_t value;
};

static int compare_strings(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) : !right - !left;
}

int key_compare(const struct key *left, const struct key *right)
{
    int order = 0;
    for (size_t i = 0; !order && i < ARRAY_SIZE(left->word); i++)
        order = compare_u64(left->word[i], right->word[i]);
    for (size_t i = 0; !order && i < ARRAY_SIZE(left->string); i++)
        order = compare_strings(left->string[i], right->string[i]);
    return order;
}

/* Keys whose hashes collide take the places that follow. Sets `place` to the key's. */
static struct entry *find_entry(const struct key_map *map, const struct key *key, uint64_t *place)
{
    *place = 0;
    for (size_t i = 0; i < ARRAY_SIZE(key->word); i++)
        *place = hash_mix(*place, key->word[i]);
    for (size_t i = 0; i < ARRAY_SIZE(key->string) && key->string[i]; i++)
        *place = hash_string(*place, key->string[i]);
    struct entry *entry;
    while ((entry = hash_map_pointer(&map->by_hash, *place)) && key_compare(&entry->key, key))
        ++*place;
    return entry;
}

uint64_t *key_map_find(const struct key_map *map, struct key key)
{
    uint64_t place;
    struct entry *entry = map->by_hash.count ? find_entry(map, &key, &place) : NULL;
    return entry ? &entry->value : NULL;
}

void key_map_put(struct key_map *map, struct key key, uint64_t value)
{
    uint64_t place;
    struct entry *entry = find_entry(map, &key, &place);
    if (!entry) {
        for (size_t i = 0; i < ARRAY_SIZE(key.string); i++)
            key.string[i] = arena_strdup(&map->entries, key.string[i]);
        entry = arena_copy(&map->entries, &(struct entry){key}, sizeof(*entry));
        hash_map_put(&map->by_hash, place, (uintptr_t)entry);
    }
    entry->value = value;
}

void key_map_free(struct key_map *map)
{
    hash_map_free(&map->by_hash);
    arena_free(&map->entries);
}
