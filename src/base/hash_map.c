#include "base/hash_map.h"

#include "base/alloc.h"

static struct hash_slot *slot_for(const struct hash_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t index = hash_mix(key >> 32, key) & mask;
    while (map->slots[index].used && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static void grow(struct hash_map *map)
{
    struct hash_map old = *map;
    map->capacity = MAX(old.capacity * 2, 16);
    map->slots = xcalloc(map->capacity, sizeof(*map->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].used)
            *slot_for(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint64_t *hash_map_find(const struct hash_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct hash_slot *slot = slot_for(map, key);
    return slot->used ? &slot->value : NULL;
}

void hash_map_put(struct hash_map *map, uint64_t key, uint64_t value)
{
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct hash_slot *slot = slot_for(map, key);
    map->count += !slot->used;
    *slot = (struct hash_slot){.key = key, .value = value, .used = true};
}

void hash_map_free(struct hash_map *map)
{
    free(map->slots);
    *map = (struct hash_map){0};
}

uint64_t hash_string(uint64_t hash, const char *string)
{
    hash = hash_mix(hash, 1);
    for (; string && *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001b3U;
    return hash_mix(hash, string != NULL);
}
