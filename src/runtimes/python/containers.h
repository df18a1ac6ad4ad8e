/* What Python's dicts, sets, lists and instances contain. */
#pragma once

#include "runtimes/python/objects.h"

/* These two give false for another kind of object, or one that cannot be read whole. */
bool py_dict_items(struct py_heap *heap, uint64_t dict, struct py_items *items);
/* Of a set or a list, as values without keys. */
bool py_members(struct py_heap *heap, uint64_t container, struct py_items *items);
/* An instance's or a module's own, without those of its class or in __slots__. */
void py_attributes(struct py_heap *heap, uint64_t object, struct py_items *items);

/* The value under a string, or 0. */
uint64_t py_find(struct py_heap *heap, const struct py_items *items, const char *key);
uint64_t py_lookup(struct py_heap *heap, uint64_t dict, const char *key);
uint64_t py_attribute(struct py_heap *heap, uint64_t object, const char *name);
/* The same, or else what it has under that name in __slots__. */
uint64_t py_member(struct py_heap *heap, uint64_t object, const char *name);
/* The objects that a tuple, list, set, dict or instance has as values. False for any other. */
bool py_contents(struct py_heap *heap, uint64_t object, struct py_items *items);
/* What waits in a queue.Queue or a SimpleQueue, as values. */
void py_queued(struct py_heap *heap, uint64_t queue, struct py_items *items);
