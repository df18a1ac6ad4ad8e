/* The input is the text of /proc/PID/maps. */
#include "support/fuzz.h"

#include "snapshot/maps.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct maps maps = {0};
    maps_parse(&maps, (const char *)data, size);
    uint64_t previous_end = 0;
    VECTOR_EACH (mapping, &maps.list) {
        REQUIRE(previous_end <= mapping->start && mapping->start < mapping->end);
        REQUIRE(strlen(mapping->path) < size);
        REQUIRE(maps_find(&maps, mapping->end - 1) == mapping);
        REQUIRE(maps_find_from(&maps, previous_end) == mapping);
        previous_end = mapping->end;
    }
    if (maps.list.count)
        fuzz_understood();
    maps_free(&maps);
    return 0;
}
