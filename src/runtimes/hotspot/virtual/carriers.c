#include "runtimes/hotspot/virtual/carriers.h"

#include "base/text.h"
#include "runtimes/hotspot/frames.h"

#define MAX_RECORD 8192
/* Between the oldest thawed frame and the entry there are only that frame's arguments. */
#define MAX_ARGUMENT_BYTES 4096
#define MAX_ENTRY_WORDS 32

/* A frame whose caller is still on the heap returns into a stub, which would thaw it. */
static bool is_barrier(struct jvm *jvm, const struct trace_frame *frame)
{
    const struct java_place *place = frame->logical ? NULL : java_compiled_place(jvm, frame->pc);
    return place && place->stub && strcasestr(place->stub, "continuation") && !frame->exact_pc;
}

static bool is_entry(const struct stack_table *table, const struct trace_frame *frame)
{
    return same_string(java_frame_function(table, frame),
                       "jdk.internal.vm.Continuation.enterSpecial");
}

/* The entry's frame has a fixed size, and ends with the return into Continuation.run. */
static bool caller_of_entry(struct jvm *jvm, struct memory *stack, uint64_t entry,
                            struct saved_stack *caller)
{
    for (int words = 4; words <= MAX_ENTRY_WORDS; words += 2) {
        uint64_t pc = java_frame_slot(stack, entry, words - 1);
        uint64_t fp = java_frame_slot(stack, entry, words - 2), sp = entry + (uint64_t)words * WORD;
        const struct java_place *place =
            jvm_is_interpreter(jvm, pc)
                ? java_interpreted_place(jvm, java_frame_slot(stack, fp, SLOT_METHOD),
                                         java_frame_slot(stack, fp, jvm->abi->bytecode_slot))
                : java_caller_place(jvm, pc, stack, sp);
        if (place && place->count &&
            same_string(place->frames->name.function, "jdk.internal.vm.Continuation.run")) {
            *caller = (struct saved_stack){pc, sp, fp};
            return true;
        }
    }
    return false;
}

/* The thread's record points to the entry. */
static bool find_own_frames(struct jvm *jvm, struct memory *bytes, const struct java_thread *thread,
                            uint64_t above, struct saved_stack *own)
{
    for (uint64_t at = 0; at < MIN(remote_size(&jvm->vm, THREAD), MAX_RECORD); at += WORD) {
        uint64_t entry = java_frame_slot(bytes, thread->address + at, 0);
        if (entry - above <= MAX_ARGUMENT_BYTES && caller_of_entry(jvm, bytes, entry, own))
            return true;
    }
    return false;
}

bool java_split_carrier(struct jvm *jvm, struct task_walk *walk, const struct java_thread *thread,
                        struct trace *trace)
{
    struct stack_table *table = &walk->tasks->stacks;
    size_t count = 0;
    while (count < trace->frames.count && !is_entry(table, &trace->frames.items[count]) &&
           !is_barrier(jvm, &trace->frames.items[count]))
        count++;
    if (count == trace->frames.count)
        return thread->mounted_id && walk->wants_fibers && trace->end != END_OUTERMOST &&
               !thread->record.has_moved;
    struct trace_frame edge = trace->frames.items[count];
    bool has_older = !edge.logical;
    bool is_known = thread->mounted_id &&
                    (!has_older || (!thread->record.has_moved && !thread->lacks_older_frames &&
                                    thread->older_frames.list.count));
    if (!has_older && (!is_known || !walk->wants_fibers || !count))
        return false;
    trace->frames.count = count;
    trace->end = is_known ? END_OUTERMOST : END_UNREADABLE;
    trace->base = 0;
    for (size_t i = 0; is_known && has_older && i < thread->older_frames.list.count; i++) {
        const struct java_place *place = thread->older_frames.list.items[i];
        for (size_t j = 0; j < place->count; j++)
            vector_push(&trace->frames, stack_table_logical_frame(table, place->frames[j]));
    }
    struct found_task own = {FOUND_OWN_STACK, .thread.inner_tid = thread->record.thread->inner_tid};
    if (find_own_frames(jvm, &walk->instant->snapshot->bytes.memory, thread, edge.sp, &own.stack))
        walk_add(walk, &own);
    return thread->mounted_id && walk->wants_fibers;
}
