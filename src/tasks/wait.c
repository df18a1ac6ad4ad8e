#include "tasks/wait.h"

#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>

const char *const wait_class_names[] = {
    [WAIT_EVENT] = "event", [WAIT_LOCK] = "lock", [WAIT_TASK] = "task",
    [WAIT_PEER] = "peer",   [WAIT_TIME] = "time", [WAIT_CLASS_UNKNOWN] = NULL,
};

enum wait_class wait_class_of_label(const char *kind)
{
    static const struct {
        const char *pattern;
        enum wait_class class;
    } labels[] = {
        {"*[Ll]ock", WAIT_LOCK}, {"*[Mm]utex", WAIT_LOCK}, {"malloc_arena", WAIT_LOCK},
        {"join", WAIT_TASK},     {"[Tt]ask", WAIT_TASK},   {"child", WAIT_TASK},
        {"vfork", WAIT_TASK},    {"pipe", WAIT_PEER},      {"socket", WAIT_PEER},
        {"poll", WAIT_PEER},     {"sleep", WAIT_TIME},     {"[Tt]imer", WAIT_TIME},
    };
    for (size_t i = 0; kind && i < ARRAY_SIZE(labels); i++)
        if (fnmatch(labels[i].pattern, kind, 0) == 0)
            return labels[i].class;
    return WAIT_EVENT;
}

const char *wait_plain_description(struct arena *arena, const struct wait *wait)
{
    if (wait->object)
        return arena_printf(arena, "waiting for %s %s", wait->kind, wait->object);
    if (wait->address)
        return arena_printf(arena, "waiting for %s 0x%" PRIx64, wait->kind, wait->address);
    return arena_printf(arena, "waiting on %s", wait->kind);
}
