/* Lists the fibers of examples/registry.c by their machine contexts, as a plug-in can. */
#define STACKDUMP_REGISTRY_LAYOUT_ONLY
#include <stackdump/plugin.h>
#include <stackdump/registry.h>

static void *detect(struct stackdump_host *host)
{
    return (void *)(uintptr_t)host->find_symbol(host, NULL, "registry");
}

static void list(const void *state, struct stackdump_host *host)
{
    struct stackdump_registry registry;
    if (!host->read(host, (uintptr_t)state, &registry, sizeof(registry)))
        return;
    struct stackdump_fiber fiber = {.next = registry.first};
    struct stackdump_frame script = {sizeof(script), 3, "script", "bank.toy"};
    while (fiber.next && host->read(host, (uintptr_t)fiber.next, &fiber, sizeof(fiber))) {
        struct stackdump_task task = {
            .size = sizeof(task),
            .id = 100 + fiber.id,
            .state = fiber.state,
            .pc = fiber.pc,
            .sp = fiber.sp,
            .fp = fiber.fp,
            .stack_end = (uintptr_t)fiber.stack + fiber.stack_size,
            .frames = &script,
            .frame_count = 1,
        };
        if (fiber.id && fiber.sp)
            host->add_task(host, &task);
    }
}

const struct stackdump_plugin stackdump_plugin = {STACKDUMP_PLUGIN_HEADER, "contexts", detect, list,
                                                  NULL};
