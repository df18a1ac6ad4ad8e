#include "runtimes/hotspot/thread_tasks.h"

#include "arch/syscalls.h"
#include "base/text.h"
#include "remote/settled.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/virtual/carriers.h"

struct naming {
    const struct java_model *model;
    struct arena *arena;
    struct java_threads *threads;
};

/* It counts if no collection comes between. */
static uint64_t read_names(void *context, size_t item UNUSED)
{
    const struct naming *naming = context;
    struct arena *arena = naming->arena;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &naming->model->jvm->process->target->memory);
    struct java_heap heap = java_heap_of(naming->model, &cache.memory);
    VECTOR_EACH (thread, naming->threads) {
        uint64_t object = java_thread_object(&heap, thread);
        uint64_t mounted = java_mounted_object(&heap, thread);
        bool is_same = java_number(&heap, object, THREAD_NATIVE, WORD) == thread->address &&
                       REMOTE_CHAIN(&heap.memory, thread->address, THREAD_OS, OS_THREAD_ID) ==
                           (uint64_t)thread->record.thread->inner_tid;
        thread->name =
            is_same ? java_string(&heap, java_reference(&heap, object, THREAD_NAME), arena) : NULL;
        thread->mounted_name =
            java_number(&heap, mounted, THREAD_ID, WORD) == thread->mounted_id
                ? java_string(&heap, java_reference(&heap, mounted, THREAD_NAME), arena)
                : NULL;
    }
    return java_heap_is_current(&heap) ? READING_FINAL : READING_TORN;
}

void java_read_names(const struct java_model *model, struct task_walk *walk,
                     struct java_threads *threads)
{
    if (read_settled(
            (struct settling){read_names, &(struct naming){model, walk->tasks->arena, threads}, 1}))
        return;
    // The kernel has the start of each name, which shows whether the right string was found.
    VECTOR_EACH (thread, threads) {
        if (thread->name && !starts_with(thread->name, thread->record.thread->name))
            thread->name = NULL;
        thread->mounted_name = NULL;
    }
}

/* A thread notes where it leaves Java code, which helps where native frames cannot be walked. */
static void mend_trace(struct jvm *jvm, struct task_walk *walk, const struct java_thread *thread,
                       struct trace *trace)
{
    struct saved_stack java = thread->last_java_frame;
    bool is_sure = trace->end == END_OUTERMOST, has_frame = false;
    size_t native = 0;
    VECTOR_EACH (frame, &trace->frames) {
        is_sure &= !frame->guessed && frame->via != VIA_INFERRED;
        // The interpreter calls the JVM from a subroutine, a little further down.
        bool is_same =
            frame->sp == java.sp || (jvm_is_interpreter(jvm, frame->pc) && frame->fp == java.fp);
        has_frame |= is_same;
        native += !is_same && frame->sp < java.sp && frame == trace->frames.items + native;
    }
    if (!java.sp || !native || (is_sure && has_frame) || thread->record.has_moved)
        return;
    if (!java.pc)
        java.pc = java_frame_slot(&walk->instant->snapshot->bytes.memory, java.sp, -1);
    struct trace rest = {0};
    saved_stack_unwind(walk->instant, &java, &rest);
    if (rest.end == END_OUTERMOST &&
        (!is_sure || rest.frames.count > trace->frames.count - native)) {
        trace->frames.count = native;
        VECTOR_EACH (frame, &rest.frames)
            vector_push(&trace->frames, *frame);
        *trace = (struct trace){trace->frames, has_frame ? END_OUTERMOST : END_UNCERTAIN,
                                .base = rest.base};
        if (!has_frame)
            trace->frames.items[native].via = VIA_INFERRED;
    }
    vector_free(&rest.frames);
}

void java_settle_trace(struct jvm *jvm, struct task_walk *walk, struct java_thread *thread)
{
    const struct thread *native = thread->record.thread;
    struct trace *trace = walk_trace(walk, native);

    mend_trace(jvm, walk, thread, trace);
    java_name_frames(jvm, trace, &walk->instant->snapshot->bytes.memory,
                     native->capture == CAPTURE_IN_PLACE ? NULL : &native->registers,
                     &walk->tasks->stacks);
    thread->is_carrier = java_split_carrier(jvm, walk, thread, trace);
}

static bool is_on_thread(struct found_task *found, const struct thread *thread, struct trace *trace)
{
    (void)found, (void)thread, (void)trace;
    return true;
}

static void add_mounted(struct java_owners *owners, const struct java_thread *thread,
                        struct found_task *carrier, struct found_task *found)
{
    found->task = (struct task){.runtime = JVM_LABEL,
                                .name = thread->mounted_name,
                                .state = found->wait.kind ? FIBER_PARKED : FIBER_RUNNING,
                                .certain = true,
                                .has_sticky = true,
                                .sticky = found->wait.kind};
    found->key = thread->mounted_id;
    found->join = is_on_thread;
    if (found->wait.kind) {
        found->wait.preface = "pinned to its carrier, ";
        carrier->wait = (struct wait){"carrier", WAIT_EVENT, "held up by a pinned virtual thread",
                                      found->wait.traits & WAIT_POLLS, found->wait.ended_by};
        wait_mark(&carrier->wait, WAIT_STALLED, found->wait.class == WAIT_LOCK);
    }
    walk_add(owners->walk, found);
}

void java_add_thread(struct java_owners *owners, const struct java_thread *thread)
{
    struct task_walk *walk = owners->walk;
    const struct thread *native = thread->record.thread;
    struct found_task found = thread->record.found;
    found.task.name = thread->name;

    const struct trace *trace = walk_trace(walk, native);
    bool is_carrier = thread->is_carrier;
    AUTO_OWNER(struct java_functions, list) functions = {0};
    VECTOR_EACH (frame, &trace->frames)
        if (frame->logical)
            vector_push(&functions.list, java_frame_function(&walk->tasks->stacks, frame));

    struct found_task fiber = found, *waiter = is_carrier ? &fiber : &found;
    fiber.kind = FOUND_FIBER;
    fiber.is_checked = true;
    const struct syscall_info *call = syscall_info(walk->reader->arch, native->syscall.number);
    // One of a monitor's waiters wakes now and then to look, but never gives up.
    bool is_still = thread_is_halted(native->state) || native->capture == CAPTURE_SAVED;
    bool is_looking =
        call->decoder != DECODE_FUTEX && is_still && java_is_locked_out(owners, thread);
    if ((call->decoder == DECODE_FUTEX || is_looking) && !thread->record.has_moved) {
        java_describe_wait(owners, &thread->blocker, &functions, waiter);
        bool is_timed = is_looking || syscall_is_timed(call, &native->syscall);
        wait_mark(&waiter->wait, WAIT_POLLS, is_timed && thread->blocker.kind == BLOCKER_MONITOR);
        wait_may_end(&waiter->wait, BY_TIMEOUT,
                     is_timed && thread->blocker.kind != BLOCKER_MONITOR);
    }
    if (is_carrier)
        add_mounted(owners, thread, &found, &fiber);
    walk_add(walk, &found);
}
