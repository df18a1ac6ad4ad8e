#include "base/headroom.h"

#include "base/cgroup.h"
#include "base/file.h"

#include <fcntl.h>

#define RESERVE (4 * MIB)

struct memory_files {
    const char *controller;
    const char *limits[2]; /* past the second, the whole group is throttled */
    const char *usage;
    const char *cache_keys[2]; /* in memory.stat */
};

static const struct memory_files versions[] = {
    {NULL, {"memory.max", "memory.high"}, "memory.current", {"\nactive_file ", "\ninactive_file "}},
    {"memory",
     {"memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

static uint64_t number_after(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

/* No limit is "max" in version 2, and nearly 2^63 in version 1. */
static uint64_t left_in_group(const struct cgroup_place *group, const struct memory_files *files)
{
    char text[8 * KIB];
    uint64_t limit = UINT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(files->limits) && files->limits[i]; i++)
        if (cgroup_read(group, files->limits[i], text, sizeof(text)) && !starts_with(text, "max"))
            limit = MIN(limit, strtoull(text, NULL, 10));
    if (limit > INT64_MAX / 2 || !cgroup_read(group, files->usage, text, sizeof(text)))
        return SIZE_MAX;
    uint64_t used = strtoull(text, NULL, 10);
    cgroup_read(group, "memory.stat", text, sizeof(text));
    for (size_t i = 0; i < ARRAY_SIZE(files->cache_keys); i++)
        used -= MIN(used, number_after(text, files->cache_keys[i]));
    return limit - MIN(limit, used);
}

static uint64_t left_on_machine(void)
{
    char text[512];
    file_read_short(AT_FDCWD, "/proc/meminfo", text, sizeof(text));
    uint64_t available = number_after(text, "\nMemAvailable:");
    return available ? available * KIB : SIZE_MAX;
}

size_t headroom_now(void)
{
    AUTO_TEXT struct text membership = {0};
    file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &membership);
    uint64_t left = left_on_machine();
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        struct cgroup_place group;
        for (bool found = cgroup_find(text_string(&membership), versions[i].controller, &group);
             found; found = cgroup_ascend(&group)) {
            uint64_t in_group = left_in_group(&group, &versions[i]);
            left = MIN(left, in_group);
        }
    }
    return left;
}

bool headroom_allows(size_t bytes)
{
    size_t left = headroom_now();
    return left >= RESERVE && bytes <= (left - RESERVE) / 2;
}
