/* The input is a perf map, which is asked for the addresses that it mentions. */
#include "support/fuzz.h"

#include "runtimes/perf_map/map_index.h"

#include <string.h>

#define MOST_LOOKUPS 64

static bool look_up(const struct map_index *index, uint64_t address, struct arena *arena)
{
    const char *name = map_index_find(index, address, arena);
    REQUIRE(!name || !strchr(name, '\n'));
    return name;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct map_index index = {0};
    struct arena arena = {0};
    map_index_build(&index, (const char *)data, size);

    bool found = false;
    char *rest = arena_strndup(&arena, (const char *)data, size);
    for (unsigned i = 0; rest && i < MOST_LOOKUPS; i++) {
        char *after;
        uint64_t start = strtoull(strsep(&rest, "\n"), &after, 16);
        uint64_t end = start + strtoull(after, NULL, 16);
        found |= look_up(&index, start, &arena);
        look_up(&index, end - 1, &arena);
        look_up(&index, end, &arena);
    }
    if (found)
        fuzz_understood();
    arena_free(&arena);
    map_index_free(&index);
    return 0;
}
