/* Fields by their names, for classes that a program may load late, or several times, or never. */
#pragma once

#include "runtimes/hotspot/objects.h"

/* Whether the class, or one that it extends, matches any of the patterns. */
bool java_class_matches(const struct java_class *class, const char *const *patterns);
bool java_is_a(struct java_heap *heap, uint64_t object, const char *const *patterns);
/* Of the first of these that the class or one above it declares, or 0. */
uint32_t java_inherited_offset(struct jvm *jvm, const struct java_class *class,
                               const char *const *names);

/* These follow a path such as "workQueue.count.value", and give 0 where it breaks off. */
uint64_t java_follow(struct java_heap *heap, uint64_t object, const char *path);
uint64_t java_follow_to_number(struct java_heap *heap, uint64_t object, const char *path,
                               size_t size);
