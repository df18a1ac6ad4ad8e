#include "runtimes/hotspot/virtual/chunks.h"

#include "runtimes/hotspot/frames.h"
#include "tasks/saved_stack.h"

#define MAX_CHUNKS 65536
#define MAX_CHUNK_WORDS (8 << 20)
#define MAX_PLACES 1000000
#define LINK_WORDS 2 /* the saved frame pointer and the return address, below a frame's sp */

static uint64_t tail_of(struct java_heap *heap, uint64_t virtual_thread)
{
    return java_reference(heap, java_reference(heap, virtual_thread, VIRTUAL_CONTINUATION),
                          CONTINUATION_TAIL);
}

static uint64_t stack_of(struct java_heap *heap, uint64_t chunk)
{
    return chunk + align_down((uint64_t)heap->model->library.at[CHUNK_SP].class->layout, WORD);
}

/* A chunk may move, so its interpreted frames have offsets in words where they had pointers. */
static bool walk_chunk(struct jvm *jvm, struct memory *stack, uint64_t sp, uint64_t end,
                       struct java_places *places)
{
    for (uint64_t own_sp = sp; sp < end && places->list.count < MAX_PLACES;) {
        uint64_t pc = java_frame_slot(stack, sp, -1), next;
        const struct java_place *place;
        if (jvm_is_interpreter(jvm, pc)) {
            uint64_t fp = sp + (java_frame_slot(stack, sp, -LINK_WORDS) - LINK_WORDS) * WORD;
            place = java_interpreted_place(jvm, java_frame_slot(stack, fp, SLOT_METHOD),
                                           java_frame_slot(stack, fp, jvm->abi->bytecode_slot));
            bool is_last =
                fp + (java_frame_slot(stack, fp, jvm->abi->locals_slot) + 1) * WORD >= end;
            next = is_last ? end : fp + (uint64_t)LINK_WORDS * WORD;
            own_sp = fp + java_frame_slot(stack, fp, SLOT_CALLER_SP) * WORD;
        } else {
            place = java_caller_place(jvm, pc, stack, own_sp);
            next = own_sp += place ? place->frame_size : 0;
            next = next + (uint64_t)LINK_WORDS * WORD >= end ? end : next;
        }
        if (!place || next <= sp)
            return false;
        vector_push(&places->list, place);
        sp = next;
    }
    return sp >= end;
}

static bool read_chunk(struct java_heap *heap, uint64_t chunk, struct java_places *places)
{
    uint64_t size = java_number(heap, chunk, CHUNK_SIZE, 4),
             sp = java_number(heap, chunk, CHUNK_SP, 4);
    uint64_t bottom = java_has(heap, chunk, CHUNK_BOTTOM)
                          ? java_number(heap, chunk, CHUNK_BOTTOM, 4)
                          : size - java_number(heap, chunk, CHUNK_ARGUMENTS, 4);
    if (!java_has(heap, chunk, CHUNK_SP) || size > MAX_CHUNK_WORDS || bottom > size)
        return false;
    if (sp >= bottom || sp < LINK_WORDS)
        return sp >= bottom;
    uint64_t start = stack_of(heap, chunk), first = sp - LINK_WORDS;
    AUTO_FREE(uint8_t) bytes = xmalloc((size - first) * WORD);
    struct saved_stack saved = {.bytes = {start + first * WORD, (size - first) * WORD, bytes}};
    struct stack_view view = saved_stack_view(&saved, NULL);
    return memory_read(heap->memory.memory, saved.bytes.start, bytes, saved.bytes.size) &&
           (heap->only_copies || walk_chunk(heap->model->jvm, &view.memory, start + sp * WORD,
                                            start + bottom * WORD, places));
}

bool java_read_chunks(struct java_heap *heap, uint64_t virtual_thread, struct java_places *places)
{
    places->list.count = 0;
    uint64_t chunk = tail_of(heap, virtual_thread);
    for (size_t count = 0; chunk && count < MAX_CHUNKS; count++) {
        if (!read_chunk(heap, chunk, places))
            return false;
        chunk = java_reference(heap, chunk, CHUNK_PARENT);
    }
    return !chunk;
}

/* A collector that has seen the chunk has made its references narrow, or given them a colour. */
void java_each_chunk_lock(struct java_heap *heap, uint64_t virtual_thread,
                          void (*visit)(void *argument, uint64_t object), void *argument)
{
    uint64_t chunk = tail_of(heap, virtual_thread);
    for (uint64_t i = java_number(heap, chunk, CHUNK_LOCK_COUNT, 1); i--;) {
        uint64_t word = remote_word(&heap->memory, stack_of(heap, chunk) + i * WORD);
        visit(argument, word);
        visit(argument, heap->model->has_narrow_references
                            ? java_decode_narrow(heap, (uint32_t)word)
                            : java_decode_wide(heap, word));
    }
}
