#include "runtimes/v8/frames.h"

#include "runtimes/v8/machine/abi.h"

#define WORD INT64_C(8)
#define MOST_COPIED_FRAMES 128
/* How far a routine without a frame may have pushed its return address down. */
#define MOST_PUSHED_WORDS 32

/* In words from the frame pointer. The last two are only in an interpreted frame. */
enum { SLOT_CONTEXT = -1, SLOT_FUNCTION = -2, SLOT_BYTECODE = -4, SLOT_OFFSET = -5 };

struct namer {
    struct v8_heap *heap;
    const struct module_set *modules;
    struct task_walk *walk;
    const struct thread *thread;
    struct trace named;
    bool lacks_a_frame;
};

/* In the stop, from the copy of the stack. */
static uint64_t copied_slot(const struct thread *thread, uint64_t fp, int index)
{
    return record_word(thread->stack, fp + (uint64_t)(index * WORD) - thread->stack.start);
}

/* 0 while the frame is being built, and has not come so far. */
static uint64_t slot(const struct namer *namer, const struct trace_frame *frame, int index)
{
    uint64_t address = frame->fp + (uint64_t)(index * WORD), word;
    return address >= frame->sp && memory_read_u64(&namer->walk->reader->memory, address, &word)
               ? word
               : 0;
}

/* Other frames have a small number in place of a context. */
static uint64_t shared_address(const struct v8_build *build, uint64_t context, uint64_t closure)
{
    return v8_object(context) && v8_object(closure)
               ? v8_object(closure) + build->layout.at[FUNCTION_SHARED].offset
               : 0;
}

/* The word of each closure on the stack that says which function it is. */
static size_t closure_words(const struct v8_build *build, const struct arch *arch,
                            const struct thread *thread,
                            struct address_range words[MOST_COPIED_FRAMES])
{
    size_t count = 0;
    uint64_t sp = thread->registers.value[arch->sp];
    for (uint64_t fp = thread->registers.value[arch->fp];
         fp >= sp && fp && count < MOST_COPIED_FRAMES;
         sp = fp + 1, fp = copied_slot(thread, fp, 0)) {
        uint64_t address = shared_address(build, copied_slot(thread, fp, SLOT_CONTEXT),
                                          copied_slot(thread, fp, SLOT_FUNCTION));
        if (address)
            words[count++] = (struct address_range){address, address + sizeof(uint64_t)};
    }
    return count;
}

void js_copy_functions(const struct v8_build *build, struct copier *copier)
{
    for (size_t i = 0; i < copier->thread_count; i++) {
        const struct thread *thread = &copier->threads[i];
        if (thread->capture != CAPTURE_STOPPED && thread->capture != CAPTURE_SAMPLED)
            continue;
        struct address_range words[MOST_COPIED_FRAMES];
        size_t count = closure_words(build, copier->arch, thread, words);
        if (count)
            copier->copy(copier, words, count, NULL);
    }
}

static const struct js_function *function_at_word(struct v8_heap *heap, struct copier *copied,
                                                  uint64_t address)
{
    uint64_t word;
    return address && (memory_read_u64(&copied->memory, address, &word) ||
                       memory_read_u64(heap->remote.memory, address, &word))
               ? js_function_at(heap, v8_object(word))
               : NULL;
}

void js_read_functions(struct v8_heap *heap, struct snapshot *snapshot)
{
    AUTO_COPIER struct memory_copier copied;
    memory_copier_init_snapshot(&copied, snapshot);
    VECTOR_EACH (thread, &snapshot->threads) {
        struct address_range words[MOST_COPIED_FRAMES];
        size_t count = closure_words(heap->build, copied.copier.arch, thread, words);
        for (size_t i = 0; i < count; i++)
            function_at_word(heap, &copied.copier, words[i].start);
    }
}

static const struct js_function *function_of(struct namer *namer, const struct trace_frame *frame)
{
    uint64_t address = shared_address(namer->heap->build, slot(namer, frame, SLOT_CONTEXT),
                                      slot(namer, frame, SLOT_FUNCTION));
    return function_at_word(namer->heap, namer->walk->reader, address);
}

static bool is_generated(const struct namer *namer, uint64_t address)
{
    return !module_set_find(namer->modules, address) &&
           maps_is_code(namer->walk->reader->maps, address);
}

/* The frame and the code must agree, since either may have been moved or collected meanwhile. */
static struct js_site *site_of(struct namer *namer, uint64_t address,
                               const struct js_function *function)
{
    struct js_site *site = is_generated(namer, address) ? js_site_at(namer->heap, address) : NULL;
    return site && (site->function == function || site->bytecode == function->bytecode) ? site
                                                                                        : NULL;
}

/* A built-in routine may have no frame, and then the walk has passed over its caller's pc. */
static struct js_site *site_of_caller(struct namer *namer, const struct trace_frame *frame,
                                      const struct js_function *function)
{
    uint64_t end = MIN(frame->fp, frame->sp + MOST_PUSHED_WORDS * WORD), word;
    for (uint64_t at = frame->sp;
         at < end && memory_read_u64(&namer->walk->reader->memory, at, &word); at += WORD) {
        struct js_site *site = site_of(namer, word - 1, function);
        if (site)
            return site;
    }
    return NULL;
}

static void add_frames(struct namer *namer, const struct trace_frame *native,
                       const struct code_name *chain, size_t depth)
{
    for (size_t i = 0; i < depth; i++) {
        struct trace_frame frame = stack_table_logical_frame(
            &namer->walk->tasks->stacks,
            (struct logical_frame){chain[i], NODE_LABEL, .is_inlined = i + 1 < depth});
        frame.sp = native->sp;
        frame.guessed = native->guessed;
        if (native->exact_pc || native->via == VIA_INFERRED)
            frame.via = VIA_INFERRED;
        vector_push(&namer->named.frames, frame);
    }
}

/* The interpreter counts from the tagged address. It stores its place only for a call. */
static struct code_name interpreted_place(struct namer *namer, const struct trace_frame *frame,
                                          const struct js_function *function)
{
    const uint64_t *registers = namer->thread->registers.value;
    const struct v8_abi *abi = v8_abi_for(namer->walk->reader->arch);
    int64_t first = (int64_t)remote_constant(&namer->heap->remote, BYTECODE_BYTES) - 1;
    if (frame->sp == registers[namer->walk->reader->arch->sp] &&
        v8_object(registers[abi->bytecode_register]) == function->bytecode) {
        struct code_name place = js_bytecode_place(
            namer->heap, function, (int64_t)(registers[abi->offset_register] - first));
        if (place.line)
            return place;
    }
    uint64_t stored = slot(namer, frame, SLOT_OFFSET);
    return js_bytecode_place(namer->heap, function,
                             (uint32_t)stored ? INT64_MAX : (int32_t)(stored >> 32) - first);
}

static void name_frame(struct namer *namer, const struct trace_frame *frame)
{
    const struct js_function *function = function_of(namer, frame);
    uint64_t address = trace_frame_address(frame);
    struct js_site *site = function ? site_of(namer, address, function) : NULL;
    bool is_own_pc = site;
    bool has_bytecode =
        function && v8_object(slot(namer, frame, SLOT_BYTECODE)) == function->bytecode;
    if (function && !site && (frame->exact_pc || !has_bytecode))
        site = site_of_caller(namer, frame, function);
    // A routine that the function has called stays, above it.
    if (!is_own_pc && (frame->exact_pc || !has_bytecode))
        vector_push(&namer->named.frames, *frame);
    if (site) {
        js_site_resolve(namer->heap, site, function);
        add_frames(namer, frame, site->chain, site->depth);
    } else if (has_bytecode) {
        // Code that was compiled while its loop ran has a stale offset in its frame.
        const struct js_site *other =
            is_generated(namer, address) ? js_site_at(namer->heap, address) : NULL;
        bool is_interpreted =
            other ? other->tier == TIER_STUB || frame->exact_pc : !is_generated(namer, address);
        struct code_name place = is_interpreted ? interpreted_place(namer, frame, function)
                                                : js_place(namer->heap, function, NO_POSITION);
        add_frames(namer, frame, &place, 1);
    } else if (function && !is_generated(namer, address)) {
        namer->lacks_a_frame = true;
    }
}

bool js_name_frames(struct v8_heap *heap, const struct module_set *modules, struct task_walk *walk,
                    const struct thread *thread)
{
    struct namer namer = {heap, modules, walk, thread};
    struct trace *trace = walk_trace(walk, thread);
    bool has_script = false;
    VECTOR_EACH (frame, &trace->frames) {
        // Of those that share a frame pointer the last has made it. C++ has unwind tables.
        const struct trace_frame *caller = frame == vector_last(&trace->frames) ? NULL : frame + 1;
        if (!frame->fp || frame->logical ||
            (caller && (caller->fp == frame->fp || caller->via == VIA_CFI)))
            vector_push(&namer.named.frames, *frame);
        else
            name_frame(&namer, frame);
        has_script |= vector_last(&namer.named.frames)->logical && !frame->logical;
    }
    if (namer.lacks_a_frame && trace->end == END_OUTERMOST)
        trace->end = END_UNCERTAIN;
    vector_free(&trace->frames);
    trace->frames = namer.named.frames;
    return has_script;
}
