#include "runtimes/python/ownerless/dead_parties.h"

#include "arch/syscalls.h"
#include "runtimes/python/containers.h"
#include "runtimes/python/library_waits.h"
#include "target/proc.h"
#include "target/proc_root.h"

#define POOL "multiprocessing/pool.py"
#define CONNECTION "multiprocessing/connection.py"
#define LENGTH_BYTES 8 /* at most, before each message */
#define LOCKING_FRAMES 12

static void note_abandoned(struct py_world *world, const struct py_thread *thread, bool is_proven,
                           const char *evidence)
{
    struct tasks *tasks = world->walk->tasks;
    observe_task(tasks->arena, &tasks->observed,
                 (struct observation){WAIT_IS_ABANDONED, .is_proven = is_proven, .is_owed = true,
                                      .evidence = evidence},
                 py_task_id(thread));
}

/* A pool's threads have its table of awaited results in a variable. One may be about to start. */
static const struct py_thread *find_handler(struct py_world *world, const char *function,
                                            uint64_t results, bool *may_be_starting)
{
    *may_be_starting = world->threads->is_broken;
    VECTOR_EACH (thread, world->threads) {
        const struct script_call *call = py_find_call(&thread->stack, POOL, function);
        if (call && (py_call_named(&world->live, call, "cache") ?: results) == results)
            return thread;
        *may_be_starting |=
            !thread->stack.calls.count ||
            (!thread->futex && py_call_is(thread->stack.calls.items, "threading.py", "*"));
    }
    return NULL;
}

static size_t count_children(struct py_world *world, const struct py_thread *parent, bool *are_idle)
{
    struct target *target = world->process->target;
    char list[4 * KIB] = "", *rest = list;
    AUTO_CLOSE int proc = proc_root_open();
    proc_read_short(target->task_dir, parent->record.thread->tid, "children", list, sizeof(list));
    size_t count = 0;
    for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)); count++) {
        struct proc_syscall call;
        const struct syscall_info *info = proc_read_syscall(proc, child, &call) && !call.running
                                              ? syscall_info(target->arch, call.syscall.number)
                                              : NULL;
        *are_idle &= info && (info->decoder == DECODE_FUTEX || same_string(info->name, "read"));
    }
    return count;
}

/* The pool replaces a worker that dies, and forgets its job. The others take turns at one pipe. */
static bool has_lost_worker(struct py_world *world, uint64_t pool, uint64_t results)
{
    bool may_be_starting, are_idle = true;
    const struct py_thread *keeper =
        find_handler(world, "*_handle_workers", results, &may_be_starting);
    if (world->process->target->core || !keeper ||
        !py_is(&world->live, py_attribute(&world->live, pool, "_maxtasksperchild"), "NoneType") ||
        !count_children(world, keeper, &are_idle))
        return false;
    VECTOR_EACH (thread, world->threads)
        count_children(world, thread, &are_idle);
    return are_idle;
}

static void look_at_pool(struct py_world *world, const struct py_thread *thread)
{
    struct py_heap *live = &world->live;
    const struct script_call *call = py_find_call(&thread->stack, POOL, "ApplyResult.wait")
                                         ?: py_find_call(&thread->stack, POOL, "IMap*.next");
    uint64_t result = call ? py_call_named(live, call, "self") : 0;
    uint64_t results = py_attribute(live, result, "_cache");
    const struct script_call *map = py_find_call(&thread->stack, POOL, "Pool.*");
    uint64_t pool = py_attribute(live, result, "_pool")
                        ?: map ? py_call_named(live, map, "self")
                               : 0;
    bool may_be_starting;
    if (!results)
        return;
    if (!find_handler(world, "*_handle_results", results, &may_be_starting) && !may_be_starting)
        note_abandoned(world, thread, true, "the pool's thread that delivers results has died");
    else if (has_lost_worker(world, pool, results))
        note_abandoned(
            world, thread, false,
            "a worker of the pool has died, which loses its job, and all others are idle");
}

/* A message is written in one go, after its length. */
static void look_at_message(struct py_world *world, const struct py_thread *thread)
{
    const struct script_call *call = thread->stack.calls.items;
    uint64_t size;
    if (thread->record.thread->state == THREAD_SLEEPING && !thread->futex &&
        py_call_is(call, CONNECTION, "*_recv") &&
        py_integer(&world->live, py_call_named(&world->live, call, "size"), &size) &&
        size > LENGTH_BYTES)
        note_abandoned(world, thread, false,
                       "it is in the middle of a message, whose writer has died or been stopped");
}

static bool takes_internal_lock(struct py_world *world, const struct py_thread *thread)
{
    const struct trace *trace = walk_trace(world->walk, thread->record.thread);
    struct module *python = world->live.build->module;
    for (size_t i = 0; i < MIN(trace->frames.count, LOCKING_FRAMES); i++) {
        uint64_t address = trace_frame_address(&trace->frames.items[i]);
        if (module_holds(python, address) &&
            string_matches(module_symbol_at(python, address, &world->live.arena, NULL),
                           LIST("PyThread_acquire_lock*", "*PyMutex_Lock*", "_PyParkingLot_Park",
                                "_PySemaphore_Wait")))
            return true;
    }
    return false;
}

/* A fork copies a lock as it is, but not the thread that has it. */
static void look_at_fork(struct py_world *world, const struct py_thread *thread)
{
    struct target *target = world->process->target;
    const struct thread *native = thread->record.thread;
    const struct syscall *call = &native->syscall;
    struct proc_stat stat;
    if (world->walk->reader->thread_count == 1 && thread->futex && !target->core &&
        !py_wait_of(world, thread) &&
        !syscall_is_timed(syscall_info(target->arch, call->number), call) &&
        proc_read_stat(target->task_dir, native->tid, &stat) && stat.flags & PROC_FLAG_FORKED &&
        takes_internal_lock(world, thread))
        note_abandoned(world, thread, true,
                       "that is a lock inside the interpreter, which another thread had when this "
                       "process was forked");
}

void py_observe_dead_parties(struct py_world *world)
{
    VECTOR_EACH (thread, world->threads) {
        if (!thread->stack.calls.count)
            continue;
        const struct wait *wait = py_wait_of(world, thread);
        if (wait && !wait_is_timed(wait) && !wait_has(wait, WAIT_GLOBAL))
            look_at_pool(world, thread);
        look_at_message(world, thread);
        look_at_fork(world, thread);
    }
}
