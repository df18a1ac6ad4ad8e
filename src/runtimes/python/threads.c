#include "runtimes/python/threads.h"

#include "arch/syscalls.h"
#include "base/text.h"
#include "runtimes/python/library.h"
#include "runtimes/python/with_blocks.h"

#define MAX_INTERPRETERS 4096

static struct py_gil read_gil(struct py_heap *heap, uint64_t interpreter)
{
    uint64_t gil = py_has(heap, RUNTIME_GIL)
                       ? remote_address(&heap->remote, heap->build->runtime, RUNTIME_GIL)
                       : py_get(heap, interpreter, INTERPRETER_GIL);
    return (struct py_gil){gil, py_get(heap, gil, GIL_HOLDER), py_get(heap, gil, GIL_SWITCHES),
                           py_get(heap, gil, GIL_LOCKED) == 1};
}

/* The recorded ID is the parent's after a fork in some releases, and absent before 3.11. */
static const struct thread *find_thread(struct task_walk *walk, pid_t tid, uint64_t pthread)
{
    const struct thread *thread = walk_thread(walk, &(struct thread_ref){.inner_tid = tid});
    thread = thread ? thread : walk_thread(walk, &(struct thread_ref){.pointer = pthread});
    const struct copier *reader = walk->reader;
    for (size_t i = 0; !thread && pthread && i < reader->thread_count; i++)
        if (reader->threads[i].thread_pointer - pthread < reader->arch->thread_record_below)
            thread = &reader->threads[i];
    return thread;
}

/*
 * The object is on the innermost call's stack, or its method is. Its first word points to a
 * semaphore, or else a waiter parks on that word and notes its address just below its own futex.
 */
static void find_lock(struct py_heap *heap, struct py_thread *thread)
{
    const struct py_call *call = thread->stack.calls.items;
    uint64_t parked_on =
        thread->futex ? remote_word(&heap->remote, thread->futex - sizeof(uint64_t)) : 0;
    for (size_t slot = call->code->variable_count; slot < call->code->slot_count; slot++) {
        uint64_t value = py_call_slot(heap, call, slot), self = py_method_self(heap, value);
        uint64_t object = self ? self : value;
        bool is_recursive = py_base_named(heap, object, "_thread.RLock");
        if (!is_recursive && !py_base_named(heap, object, "_queue.SimpleQueue") &&
            !string_in(py_type_of(heap, object)->name,
                       LIST("_thread.lock", "_multiprocessing.SemLock")))
            continue;
        uint64_t owner = is_recursive ? py_get(heap, object, OBJECT_SECOND) : 0;
        uint64_t semaphore = py_get(heap, object, OBJECT_FIRST);
        if (thread->futex && (semaphore == thread->futex ||
                              parked_on == remote_address(&heap->remote, object, OBJECT_FIRST))) {
            thread->lock = object;
            thread->owner = owner;
            return;
        }
    }
}

static void read_thread(struct py_heap *heap, struct task_walk *walk, struct py_thread *thread)
{
    const struct thread *native = thread->thread;
    py_stack_of_thread(heap, thread->state, native && native->state == THREAD_RUNNING,
                       &thread->stack);
    if (native && syscall_info(walk->reader->arch, native->syscall.number)->decoder == DECODE_FUTEX)
        thread->futex = native->syscall.argument[0];
    thread->fingerprint = py_stack_fingerprint(&thread->stack);
    if (!thread->stack.calls.count)
        return;
    py_list_managers(heap, &thread->stack, &thread->managers);
    find_lock(heap, thread);
}

static void add_thread(struct py_heap *heap, struct task_walk *walk, struct py_thread thread,
                       struct py_threads *threads)
{
    thread.pthread = py_get(heap, thread.state, STATE_PTHREAD);
    thread.thread = find_thread(walk, (pid_t)py_get(heap, thread.state, STATE_TID), thread.pthread);
    if (!thread.thread && walk->pass != PASS_REHEARSAL)
        return;
    if (walk->scope != COPY_INDEX)
        read_thread(heap, walk, &thread);
    vector_push(&threads->list, thread);
}

static void read_interpreter(struct py_heap *heap, struct task_walk *walk, uint64_t interpreter,
                             struct hash_map *seen, struct py_threads *threads)
{
    struct py_gil gil = read_gil(heap, interpreter);
    uint64_t state = 0;
    threads->is_broken |= !remote_read(&heap->remote, interpreter, INTERPRETER_THREADS, &state);
    for (; state; state = py_get(heap, state, STATE_NEXT)) {
        if (hash_map_find(seen, state) || py_get(heap, state, STATE_INTERPRETER) != interpreter) {
            threads->is_broken = true;
            break;
        }
        hash_map_put(seen, state, 0);
        add_thread(heap, walk, (struct py_thread){state, interpreter, .gil = gil}, threads);
    }
}

static void read_lists(struct py_heap *heap, struct task_walk *walk, struct hash_map *seen,
                       struct py_threads *threads)
{
    for (uint64_t interpreter = py_get(heap, heap->build->runtime, RUNTIME_INTERPRETERS);
         interpreter && !threads->is_broken;
         interpreter = py_get(heap, interpreter, INTERPRETER_NEXT)) {
        vector_push(&threads->interpreters, interpreter);
        threads->is_broken = threads->interpreters.count > MAX_INTERPRETERS;
        read_interpreter(heap, walk, interpreter, seen, threads);
    }
}

void py_threads_read(struct py_heap *heap, struct task_walk *walk, struct py_threads *threads)
{
    struct hash_map seen = {0};
    if (!walk_is_of_one_thread(walk))
        read_lists(heap, walk, &seen, threads);
    AUTO_VECTOR struct thread_keys states = walk_thread_keys(walk, PY_LABEL);
    VECTOR_EACH (state, &states.list) {
        if (hash_map_find(&seen, *state))
            continue;
        struct py_thread thread = {*state, py_get(heap, *state, STATE_INTERPRETER)};
        // Who holds the GIL is told as of the instant, which a later copy must not overwrite.
        if (!walk_is_of_one_thread(walk) || walk->reader->threads->consistent)
            thread.gil = read_gil(heap, thread.interpreter);
        add_thread(heap, walk, thread, threads);
    }
    hash_map_free(&seen);
}

void py_threads_free(struct py_threads *threads)
{
    VECTOR_EACH (thread, &threads->list) {
        vector_free(&thread->stack.calls);
        vector_free(&thread->managers.list);
    }
    vector_free(&threads->list);
    vector_free(&threads->interpreters);
}

struct found_task py_thread_as_found(const struct py_thread *thread)
{
    return (struct found_task){
        .kind = FOUND_THREAD,
        .task.runtime = PY_LABEL,
        .key = thread->state,
        .thread.inner_tid = thread->thread ? thread->thread->inner_tid : 0,
        .fingerprint = thread->fingerprint,
        .holders_fingerprint = thread->owner,
    };
}

bool py_thread_lives(struct py_heap *direct, const struct py_thread *thread)
{
    return py_get(direct, thread->state, STATE_PTHREAD) == thread->pthread &&
           py_get(direct, thread->state, STATE_INTERPRETER) == thread->interpreter;
}
