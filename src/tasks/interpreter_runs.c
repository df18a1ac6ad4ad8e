#include "tasks/interpreter_runs.h"

struct places {
    VECTOR(uint64_t) list; /* innermost first */
};

/* The compiler moves the loop's cold parts out of its symbol. They have the same size of frame. */
static void find_loops(const struct interpreter_loop *loop, const struct trace *trace,
                       uint64_t *size, struct places *loops)
{
    uint64_t cold_size = *size;
    loops->list.count = 0;
    for (size_t i = 0; i + 1 < trace->frames.count; i++) {
        const struct trace_frame *frame = &trace->frames.items[i];
        uint64_t pc = trace_frame_address(frame), own_size = frame[1].sp - frame->sp;
        bool is_hot = pc - loop->symbol.address < loop->symbol.size;
        *size = is_hot ? own_size : *size;
        if (is_hot || (cold_size && own_size == cold_size && module_holds(loop->module, pc)))
            vector_push(&loops->list, frame->sp);
    }
}

uint64_t *anchors_of_runs(const struct interpreter_loop *loop, const struct trace *trace,
                          size_t count)
{
    AUTO_OWNER(struct places, list) loops = {0};
    uint64_t size = 0, *anchors = xcalloc(count + 1, sizeof(*anchors));
    find_loops(loop, trace, &size, &loops);
    if (loops.list.count < count)
        find_loops(loop, trace, &size, &loops);
    bool is_whole = trace->end == END_OUTERMOST;
    // The innermost loop may be just starting or ending.
    size_t skipped = is_whole && loops.list.count == count + 1;
    bool is_paired = is_whole ? loops.list.count == count + skipped : loops.list.count <= count;
    for (size_t i = 0; i < count; i++) {
        size_t run = is_paired ? i + skipped : 0;
        anchors[i] = run < loops.list.count ? loops.list.items[run] : 0;
    }
    return anchors;
}

bool trace_is_in_loop(const struct trace *trace, const struct interpreter_loop *loop)
{
    VECTOR_EACH (frame, &trace->frames)
        if (trace_frame_address(frame) - loop->symbol.address < loop->symbol.size)
            return true;
    return false;
}
