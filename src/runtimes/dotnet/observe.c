#include "runtimes/dotnet/observe.h"

#include "runtimes/dotnet/pools.h"

/* From src/coreclr/vm/threads.h. */
#define IS_BACKGROUND 0x200
#define IS_UNSTARTED 0x400
#define WAITS_FOR_OTHERS 0x10000
/* After the list of threads, the store has some counts and then the thread that has locked it. */
#define STORE_WORDS 12

static void observe_exit(struct dotnet *dotnet, struct tasks *tasks,
                         const struct clr_threads *threads)
{
    const struct clr_thread *main = NULL;
    VECTOR_EACH (thread, &threads->list)
        if (thread->native->tid == dotnet->process->target->identity.pid &&
            remote_get(&dotnet->clr, thread->address, THREAD_STATE) & WAITS_FOR_OTHERS)
            main = thread;
    VECTOR_EACH (thread, &threads->list)
        if (main && thread != main &&
            !(remote_get(&dotnet->clr, thread->address, THREAD_STATE) &
              (IS_BACKGROUND | IS_UNSTARTED)))
            observe_task(tasks->arena, &tasks->observed,
                         (struct observation){EXIT_IS_AWAITED, .evidence = "Main has returned"},
                         (struct task_id){thread->native->tid});
}

/* Whoever suspends the others keeps the store locked until they go on. */
static const struct clr_thread *find_suspender(const struct remote *clr,
                                               const struct clr_threads *threads)
{
    uint64_t words[STORE_WORDS] = {0};
    uint64_t store = remote_word(clr, remote_constant(clr, THREAD_STORE));
    memory_read(clr->memory, remote_address(clr, store, STORE_FIRST_LINK), words, sizeof(words));
    VECTOR_EACH (thread, &threads->list)
        for (size_t i = 2; i < STORE_WORDS; i++)
            if (words[i] == thread->address)
                return thread;
    return NULL;
}

/* The word after its state says that it may use objects, and so must stop for a collection. */
static bool is_cooperative(const struct remote *clr, const struct clr_thread *thread)
{
    uint32_t flag = 0;
    memory_read_u32(clr->memory,
                    remote_address(clr, thread->address, THREAD_STATE) + sizeof(uint32_t), &flag);
    return flag == 1;
}

static void observe_stall(struct dotnet *dotnet, struct tasks *tasks,
                          const struct clr_threads *threads)
{
    const struct clr_thread *suspender = find_suspender(&dotnet->clr, threads);
    if (!suspender)
        return;
    struct observation seen = {RUNTIME_COLLECTS};
    task_ids_add(tasks->arena, &seen.waiters, (struct task_id){suspender->native->tid});
    VECTOR_EACH (thread, &threads->list) {
        if (thread == suspender || !is_cooperative(&dotnet->clr, thread))
            continue;
        seen.kind = RUNTIME_SUSPENDS;
        seen.evidence = "the runtime cannot suspend its threads";
        task_ids_add(tasks->arena, &seen.tasks, (struct task_id){thread->native->tid});
    }
    observe(tasks->arena, &tasks->observed, seen);
}

void clr_observe(struct dotnet *dotnet, struct task_walk *walk, const struct clr_threads *threads)
{
    observe_exit(dotnet, walk->tasks, threads);
    observe_stall(dotnet, walk->tasks, threads);
    if (walk->wants_fibers)
        clr_observe_pools(dotnet, walk, threads);
}
