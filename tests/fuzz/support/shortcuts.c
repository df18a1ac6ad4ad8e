#include "shortcuts.h"

#include "fuzz.h"
#include "modules/layout.h"
#include "runtimes/julia/values.h"
#include "runtimes/runtimes.h"

enum julia_globals julia_globals;

REPLACE(runtimes_detect, detect_without_search);

/* fibers.c covers the search for native fibers, which would take most of the time here. */
void detect_without_search(struct runtimes *runtimes, struct runtime_context *context)
{
    real_runtimes_detect(runtimes, context);
    size_t kept = 0;
    VECTOR_EACH (runtime, &runtimes->found) {
        if (same_string(runtime->provider->name, "native"))
            runtime->provider->destroy(runtime->state);
        else
            runtimes->found.items[kept++] = *runtime;
    }
    runtimes->found.count = kept;
}

REPLACE(layout_find, find_layout_once);

/* It reads the module's file, which does not change, and is slow. */
bool find_layout_once(struct module *module, const struct layout_query *queries, size_t count,
                      struct layout_member *members)
{
    static struct hash_map answers;
    uint64_t key = hash_mix((uintptr_t)module, count);
    size_t size = count * sizeof(*members);
    if (!hash_map_find(&answers, key)) {
        bool found = real_layout_find(module, queries, count, members);
        hash_map_put(&answers, key, found ? (uintptr_t)memcpy(xmalloc(size), members, size) : 0);
    }
    const void *answer = hash_map_pointer(&answers, key);
    return answer && memcpy(members, answer, size);
}

REPLACE(julia_values_init, init_without_cache);
REPLACE(julia_global, recall_global);

static size_t read_uncached(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct memory *live = CONTAINER_OF(self, struct julia_values, memory)->live;
    return live->read(live, address, buffer, size);
}

/* The cache reads whole pages, which hides what is wanted of them. */
void init_without_cache(struct julia_values *values, const struct julia_runtime *runtime,
                        struct memory *live)
{
    real_julia_values_init(values, runtime, live);
    values->memory.read = read_uncached;
}

uint64_t recall_global(struct julia_values *values, uint64_t module, const char *name)
{
    static struct hash_map found;
    uint64_t key = hash_string(module, name);
    const uint64_t *known = hash_map_find(&found, key);
    if (known && julia_globals == GLOBALS_RECALLED)
        return *known;
    uint64_t value = real_julia_global(values, module, name);
    if (julia_globals == GLOBALS_LEARNED)
        hash_map_put(&found, key, value);
    return value;
}
