#include "runtimes/python/threads.h"

#include "arch/syscalls.h"
#include "base/text.h"
#include "runtimes/python/library.h"
#include "runtimes/python/with_blocks.h"

#define MAX_INTERPRETERS 4096

static struct py_gil read_gil(struct py_heap *heap, uint64_t interpreter)
{
    if (heap->build->running_state) {
        uint64_t holder = remote_word(&heap->remote, heap->build->running_state);
        return (struct py_gil){.last_holder = holder, .is_locked = holder};
    }
    uint64_t gil = py_has(heap, RUNTIME_GIL)
                       ? remote_address(&heap->remote, heap->build->runtime, RUNTIME_GIL)
                       : py_get(heap, interpreter, INTERPRETER_GIL);
    return (struct py_gil){gil, py_get(heap, gil, GIL_HOLDER), py_get(heap, gil, GIL_SWITCHES),
                           py_get(heap, gil, GIL_LOCKED) == 1};
}

/* The recorded ID is the parent's after a fork in some releases, and absent before 3.11. */
static const struct thread *find_thread(void *threads, struct task_walk *walk,
                                        struct thread_record *record)
{
    const struct py_heap *heap = &((struct py_threads *)threads)->heap;
    pid_t tid = (pid_t)py_get(heap, record->found.key, STATE_TID);
    uint64_t pthread = py_get(heap, record->found.key, STATE_PTHREAD);
    return walk_thread(walk, &(struct thread_ref){.inner_tid = tid})
               ?: walk_thread(walk, &(struct thread_ref){.pointer = pthread});
}

/*
 * The object is on the innermost call's stack, or its method is. Its first word points to a
 * semaphore, or else a waiter parks on that word and notes its address just below its own futex.
 */
static void find_lock(struct py_heap *heap, struct py_thread *thread)
{
    const struct script_call *call = thread->stack.calls.items;
    uint64_t parked_on =
        thread->futex ? remote_word(&heap->remote, thread->futex - sizeof(uint64_t)) : 0;
    for (size_t slot = py_code_of(call)->variable_count; slot < py_code_of(call)->slot_count;
         slot++) {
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

static void read_thread(void *threads, struct task_walk *walk, struct thread_record *record)
{
    struct py_heap *heap = &((struct py_threads *)threads)->heap;
    struct py_thread *thread = CONTAINER_OF(record, struct py_thread, record);
    const struct thread *native = record->thread;
    thread->state = record->found.key;
    thread->interpreter = py_get(heap, thread->state, STATE_INTERPRETER);
    thread->pthread = py_get(heap, thread->state, STATE_PTHREAD);
    if (!record->is_late)
        thread->gil = read_gil(heap, thread->interpreter);
    py_stack_of_thread(heap, thread->state, native && native->state == THREAD_RUNNING,
                       &thread->stack);
    if (native && syscall_info(walk->reader->arch, native->syscall.number)->decoder == DECODE_FUTEX)
        thread->futex = native->syscall.argument[0];
    record->found.fingerprint = script_stack_fingerprint(&thread->stack);
    if (!thread->stack.calls.count)
        return;
    py_list_managers(heap, &thread->stack, &thread->managers);
    find_lock(heap, thread);
    record->found.holders_fingerprint = thread->owner;
}

static bool list_threads(void *state, struct task_walk *walk UNUSED, struct thread_keys *keys)
{
    struct py_threads *threads = state;
    struct py_heap *heap = &threads->heap;
    threads->interpreters.count = 0;
    for (uint64_t interpreter = remote_word(&heap->remote, heap->build->interpreters); interpreter;
         interpreter = py_get(heap, interpreter, INTERPRETER_NEXT)) {
        vector_push(&threads->interpreters, interpreter);
        uint64_t at;
        if (threads->interpreters.count > MAX_INTERPRETERS ||
            !remote_read(&heap->remote, interpreter, INTERPRETER_THREADS, &at))
            return false;
        for (; at; at = py_get(heap, at, STATE_NEXT))
            if (py_get(heap, at, STATE_INTERPRETER) != interpreter || !thread_keys_add(keys, at))
                return false;
    }
    return true;
}

static void begin(void *threads, struct memory *memory)
{
    struct py_heap *heap = &((struct py_threads *)threads)->heap;
    py_heap_free(heap);
    *heap = py_heap_of(heap->build, memory);
}

static void release(struct thread_record *record)
{
    struct py_thread *thread = CONTAINER_OF(record, struct py_thread, record);
    vector_free(&thread->stack.calls);
    vector_free(&thread->managers.list);
}

const struct thread_reader py_thread_reader = {
    PY_LABEL, RECORD_IN(struct py_thread), begin, list_threads, find_thread, read_thread, release};

bool py_thread_lives(struct py_heap *direct, const struct py_thread *thread)
{
    return py_get(direct, thread->state, STATE_PTHREAD) == thread->pthread &&
           py_get(direct, thread->state, STATE_INTERPRETER) == thread->interpreter;
}
