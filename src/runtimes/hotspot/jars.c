#include "runtimes/hotspot/jars.h"

#include "runtimes/hotspot/objects.h"

/* As in "file:///a/b.jar", or "jar:file:/app.jar!/BOOT-INF/lib/b.jar!/" for one inside another. */
static const char *jar_in(const char *location, struct arena *arena)
{
    size_t length = location ? strlen(location) : 0;
    length -= length && ends_with(location, "!/") ? strlen("!/") : 0;
    const char *path = arena_strndup(arena, location ?: "", length);
    return ends_with(path, ".jar") ? path_basename(path) : NULL;
}

const char *java_jar_of(struct jvm *jvm, const struct java_class *class)
{
    const uint64_t *known = hash_map_find(&jvm->jars, class->address);
    if (known || !layout_has_feature(&jvm->layout, FEATURE_OBJECTS))
        return known ? (const char *)(uintptr_t)*known : NULL;
    struct java_heap heap = java_heap_of(jvm->model, jvm->vm.memory);
    uint64_t mirror = java_mirror(&heap, class->address), domain = 0;
    for (enum java_field field = MIRROR_DOMAIN; !domain && field <= MIRROR_OLDEST_DOMAIN; field++)
        domain = java_reference(&heap, mirror, field);
    uint64_t source = java_reference(&heap, domain, DOMAIN_SOURCE);
    const char *jar =
        jar_in(java_string(&heap, java_reference(&heap, source, SOURCE_LOCATION), &jvm->arena),
               &jvm->arena);
    hash_map_put(&jvm->jars, class->address, (uintptr_t)jar);
    return jar;
}

struct package java_package_root(const char *class, size_t length)
{
    struct package root = {class};
    for (size_t at = 0, parts = 0; at < length && parts < 2; at++) {
        if (class[at] == '.') {
            root.length = at;
            parts++;
        }
    }
    return root;
}

const char *java_main_package(struct jvm *jvm, struct arena *arena)
{
    if (!layout_has_feature(&jvm->layout, FEATURE_OBJECTS))
        return NULL;
    struct java_heap heap = java_heap_of(jvm->model, jvm->vm.memory);
    uint64_t mirror = java_static_reference(&heap, LAUNCHED_CLASS);
    const struct java_class *class =
        mirror
            ? java_class_at(
                  jvm, remote_word(&jvm->vm, mirror + remote_static(&jvm->vm, MIRROR_CLASS_OFFSET)))
            : NULL;
    return class ? arena_strndup(arena, class->name,
                                 java_package_root(class->name, strlen(class->name)).length)
                 : NULL;
}
