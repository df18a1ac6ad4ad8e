#include "runtimes/dotnet/waits.h"

#include "runtimes/dotnet/code_map.h"
#include "tasks/wait_forms.h"

#define MOST_FRAMES 48
#define NAMED(kind, class, ...)                                                                    \
    {                                                                                              \
        NULL, LIST(__VA_ARGS__), kind, class, "waiting in {kind}"                                  \
    }
#define THREADING(name) "System.Threading." name

// clang-format off
static const struct wait_form forms[] = {
    NAMED("Task.Result", WAIT_TASK, THREADING("Tasks.Task`1.get_Result"), THREADING("Tasks.Task`1.GetResultCore")),
    NAMED("Task.WaitAll", WAIT_TASK, THREADING("Tasks.Task.WaitAll*")),
    NAMED("Task.WaitAny", WAIT_TASK, THREADING("Tasks.Task.WaitAny*")),
    NAMED("Task.Wait", WAIT_TASK, THREADING("Tasks.Task.Wait"), THREADING("Tasks.Task.InternalWait*")),
    NAMED("GetAwaiter().GetResult", WAIT_TASK, "System.Runtime.CompilerServices.TaskAwaiter*"),
    NAMED("Thread.Join", WAIT_TASK, THREADING("Thread.Join*")),
    NAMED("Thread.Sleep", WAIT_TIME, THREADING("Thread.Sleep*")),
    NAMED("SemaphoreSlim.Wait", WAIT_EVENT, THREADING("SemaphoreSlim.Wait*")),
    NAMED("ManualResetEventSlim.Wait", WAIT_EVENT, THREADING("ManualResetEventSlim.Wait")),
    NAMED("CountdownEvent.Wait", WAIT_EVENT, THREADING("CountdownEvent.Wait")),
    NAMED("Barrier.SignalAndWait", WAIT_EVENT, THREADING("Barrier.SignalAndWait")),
    NAMED("WaitHandle.WaitOne", WAIT_EVENT, THREADING("WaitHandle.WaitOne*")),
    NAMED("ReaderWriterLockSlim", WAIT_EVENT, THREADING("ReaderWriterLockSlim.*")),
    NAMED("BlockingCollection", WAIT_EVENT, "System.Collections.Concurrent.BlockingCollection`1.*"),
    {NULL, LIST(THREADING("LowLevelLifoSemaphore.Wait*")), "pool", WAIT_EVENT, "waiting for work in a pool", WAIT_IDLE},
    {0},
};
// clang-format on

const char *clr_function_of(struct dotnet *dotnet, const struct trace_frame *frame,
                            struct arena *arena)
{
    uint64_t address = frame->pc - 1;
    uint64_t method = module_set_find(dotnet->process->modules, address)
                          ? 0
                          : clr_find_code(&dotnet->clr, address).method;
    return method ? clr_name_method(&dotnet->clr, &dotnet->assemblies, method, arena).function
                  : NULL;
}

void clr_name_wait(struct dotnet *dotnet, const struct trace *trace, struct wait *wait)
{
    const struct wait_form *outermost = NULL;
    struct arena names = {0};
    for (size_t i = 0; wait->class != WAIT_LOCK && i < MIN(trace->frames.count, MOST_FRAMES); i++) {
        const char *name = clr_function_of(dotnet, &trace->frames.items[i], &names);
        if (name && !starts_with(name, "System.") && !starts_with(name, "Interop") &&
            !starts_with(name, "IL_STUB"))
            break;
        outermost = wait_form_find(forms, NULL, name) ?: outermost;
    }
    arena_free(&names);
    if (!outermost)
        return;
    wait->object = NULL;
    wait_take_form(wait, outermost);
    // Whether it has a timeout is not known here.
    wait_may_end(wait, outermost->class == WAIT_TIME ? BY_TIMEOUT : BY_OUTSIDER, true);
}
