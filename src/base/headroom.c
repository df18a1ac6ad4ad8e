#include "base/headroom.h"

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/file.h"

#include <fcntl.h>

#define RESERVE (4 * MIB)
/* So much cannot be used up in so little time, and measuring takes a dozen files. */
#define PLENTY (2 * GIB)
#define PLENTY_LASTS (20 * MILLISECOND)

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

/* No limit is "max" in version 2, and nearly 2^63 in version 1. */
static struct memory_use use_of_group(const struct cgroup_place *group,
                                      const struct memory_files *files)
{
    char text[8 * KIB];
    uint64_t limit = UINT64_MAX;
    for (size_t i = 0; i < ARRAY_SIZE(files->limits) && files->limits[i]; i++)
        if (cgroup_read(group, files->limits[i], text, sizeof(text)) && !starts_with(text, "max"))
            limit = MIN(limit, strtoull(text, NULL, 10));
    if (limit > INT64_MAX / 2 || !cgroup_read(group, files->usage, text, sizeof(text)))
        return (struct memory_use){0, UINT64_MAX};
    uint64_t used = strtoull(text, NULL, 10);
    cgroup_read(group, "memory.stat", text, sizeof(text));
    for (size_t i = 0; i < ARRAY_SIZE(files->cache_keys); i++)
        used -= MIN(used, number_after(text, files->cache_keys[i]));
    return (struct memory_use){MIN(used, limit), limit};
}

static uint64_t left_on_machine(void)
{
    char text[512];
    file_read_short(AT_FDCWD, "/proc/meminfo", text, sizeof(text));
    uint64_t available = number_after(text, "\nMemAvailable:");
    return available ? available * KIB : SIZE_MAX;
}

struct memory_use tightest_memory_group(const char *membership)
{
    struct memory_use tightest = {0, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        struct cgroup_place group;
        for (bool found = cgroup_find(membership, versions[i].controller, &group); found;
             found = cgroup_ascend(&group)) {
            struct memory_use use = use_of_group(&group, &versions[i]);
            tightest = use.limit - use.used < tightest.limit - tightest.used ? use : tightest;
        }
    }
    return tightest;
}

static size_t measure_headroom(void)
{
    AUTO_TEXT struct text membership = {0};
    file_read(AT_FDCWD, "/proc/self/cgroup", MIB, &membership);
    struct memory_use group = tightest_memory_group(text_string(&membership));
    uint64_t on_machine = left_on_machine();
    return MIN(on_machine, group.limit - group.used);
}

size_t headroom_now(void)
{
    static __thread size_t left;
    static __thread int64_t measured;
    int64_t now = clock_now();
    if (left < PLENTY || now - measured > PLENTY_LASTS) {
        left = measure_headroom();
        measured = now;
    }
    return left;
}

bool headroom_allows(size_t bytes)
{
    size_t left = headroom_now();
    return left >= RESERVE && bytes <= (left - RESERVE) / 2;
}
