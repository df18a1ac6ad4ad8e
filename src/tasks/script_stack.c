#include "tasks/script_stack.h"

/* Of the innermost part of a stack, where a fiber that has run leaves its traces. */
#define COMPARED_SIZE 1024

static uint64_t call_fingerprint(const struct script_call *call)
{
    const struct code_name *name = &call->shown.frame.name;
    uint64_t hash =
        hash_mix(hash_mix(call->record, call->code), hash_mix(call->instruction, call->stamp));
    hash = name->function ? hash_string(hash, name->function) : hash;
    return hash_mix(name->file ? hash_string(hash, name->file) : hash, name->line);
}

uint64_t script_stack_fingerprint(const struct script_stack *stack)
{
    uint64_t hash = stack->is_broken;
    VECTOR_EACH (call, &stack->calls)
        hash = hash_mix(hash, call_fingerprint(call));
    return hash;
}

struct placed_frames {
    VECTOR(struct script_frame) list;
};

static struct placed_frames place(const struct script_stack *stack,
                                  const struct interpreter_loop *loop, const struct trace *trace)
{
    struct placed_frames frames = {0};
    size_t runs = 0, run = 0, at = 0;
    VECTOR_EACH (call, &stack->calls)
        runs += call->opens_run;
    AUTO_FREE(uint64_t) anchors = anchors_of_runs(loop, trace, runs);
    VECTOR_EACH (call, &stack->calls) {
        if (call->shown.frame.name.function) {
            vector_push(&frames.list, call->shown);
            uint64_t anchor = runs ? anchors[run] : call->shown.anchor;
            // One that is in no frame goes last, with all its callers, so that none is lost.
            at = trace_frame_holding(trace, at, anchor);
            vector_last(&frames.list)->anchor = at < trace->frames.count ? anchor : 0;
        }
        run += call->opens_run && run + 1 < runs;
    }
    return frames;
}

bool script_stack_add(const struct script_stack *stack, const struct interpreter_loop *loop,
                      struct task_walk *walk, struct found_task *found)
{
    const struct thread *thread =
        found->kind == FOUND_THREAD ? walk_thread(walk, &found->thread) : NULL;
    AUTO_OWNER(struct placed_frames, list)
    frames = place(stack, loop, thread ? walk_trace(walk, thread) : &(struct trace){0});
    found->frames = frames.list.items;
    found->frame_count = frames.list.count;
    found->frames_missing = stack->is_broken;
    bool goes_on = walk_add(walk, found);
    found->frames = NULL;
    return goes_on;
}

bool script_stack_splice(const struct script_stack *stack, const struct interpreter_loop *loop,
                         const struct stack_in_progress *parked, struct memory *live)
{
    uint8_t then[COMPARED_SIZE], now[COMPARED_SIZE];
    uint64_t sp = parked->trace->frames.items[0].sp;
    size_t size =
        parked->bytes->read(parked->bytes, sp, then, MIN(parked->trace->base - sp, COMPARED_SIZE));
    if (stack->is_broken || !memory_read(live, sp, now, size) || memcmp(then, now, size) != 0) {
        parked->task->certain = false;
        return false;
    }
    AUTO_OWNER(struct placed_frames, list) frames = place(stack, loop, parked->trace);
    splice_frames(parked->trace, parked->table, frames.list.items, frames.list.count);
    return true;
}
