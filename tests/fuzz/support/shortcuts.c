#include "shortcuts.h"

#include "fuzz.h"
#include "remote/dwarf_layout.h"
#include "runtimes/julia/values.h"
#include "runtimes/runtimes.h"

enum julia_globals julia_globals;

extern const struct runtime stack_search_runtime;

REPLACE(runtimes_detect, detect_without_search);

/* fibers.c covers the search for stacks, which would take most of the time here. */
void detect_without_search(struct runtimes *runtimes, struct process *process)
{
    real_runtimes_detect(runtimes, process);
    size_t kept = 0;
    VECTOR_EACH (found, &runtimes->found) {
        if (found->runtime == &stack_search_runtime)
            found->runtime->destroy(found->state);
        else
            runtimes->found.items[kept++] = *found;
    }
    runtimes->found.count = kept;
}

REPLACE(layout_from_dwarf, find_layout_once);

/* It reads the module's file, which does not change, and is slow. */
bool find_layout_once(struct layout *layout, const struct field *fields, size_t count,
                      struct module *module)
{
    static struct hash_map answers;
    uint64_t key = hash_mix(hash_string(1, module->path), (uintptr_t)fields);
    if (!hash_map_find(&answers, key)) {
        bool found = real_layout_from_dwarf(layout, fields, count, module);
        hash_map_put(&answers, key,
                     found ? (uintptr_t)memcpy(xmalloc(sizeof(*layout)), layout, sizeof(*layout))
                           : 0);
    }
    const void *answer = hash_map_pointer(&answers, key);
    return answer && memcpy(layout, answer, sizeof(*layout));
}

REPLACE(page_cache_init, init_without_cache);
REPLACE(julia_global, recall_global);

static size_t read_uncached(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    struct memory *source = CONTAINER_OF(self, struct page_cache, memory)->source;
    return source->read(source, address, buffer, size);
}

/* The cache reads whole pages, which hides what is wanted of them. */
void init_without_cache(struct page_cache *cache, struct memory *source)
{
    real_page_cache_init(cache, source);
    cache->memory.read = read_uncached;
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
