#include "runtimes/hotspot/ownerless/roots.h"

#include "runtimes/hotspot/threads.h"

#define MOST_BLOCKS 100000
#define HANDLES_IN_BLOCK 32
#define FIRST_WITH_STORAGE 11
#define RED_ZONE 128

/* vmStructs has no OopStorage. It points to an array of blocks, and each of those back to it. */
enum { STORAGE_WORDS = 4, ARRAY_COUNT = 1, ARRAY_BLOCKS = 3, BLOCK_SLOTS = 64, BLOCK_OWNER = 65 };

static bool add_handle_blocks(struct java_graph *graph, uint64_t block)
{
    const struct remote *memory = &graph->heap->memory;
    for (size_t count = 0; block && count < MOST_BLOCKS; count++) {
        uint64_t items = remote_address(memory, block, HANDLES_ITEMS);
        uint64_t used = MIN(remote_get(memory, block, HANDLES_COUNT), HANDLES_IN_BLOCK);
        marking_read_frames(graph->marking, (struct address_range){items, items + used * WORD});
        block = remote_get(memory, block, HANDLES_NEXT);
    }
    return !block;
}

static bool add_storage(struct java_graph *graph, uint64_t storage)
{
    const struct remote *memory = &graph->heap->memory;
    for (uint64_t word = 0; word < STORAGE_WORDS; word++) {
        uint64_t array = remote_word(memory, storage + word * WORD);
        uint64_t room = remote_word(memory, array);
        uint64_t count = remote_word(memory, array + (uint64_t)ARRAY_COUNT * WORD);
        bool is_sound = room && room <= MOST_BLOCKS && count <= room;
        for (uint64_t i = 0; is_sound && i < count; i++) {
            uint64_t block = remote_word(memory, array + (ARRAY_BLOCKS + i) * WORD);
            is_sound = remote_word(memory, block + (uint64_t)BLOCK_OWNER * WORD) == storage &&
                       marking_read_frames(
                           graph->marking,
                           (struct address_range){block, block + (uint64_t)BLOCK_SLOTS * WORD});
        }
        if (is_sound)
            return true;
    }
    return false;
}

bool java_add_native_roots(struct java_graph *graph)
{
    const struct remote *memory = &graph->heap->memory;
    bool (*add)(struct java_graph *, uint64_t) =
        graph->heap->model->jvm->major >= FIRST_WITH_STORAGE ? add_storage : add_handle_blocks;
    uint64_t strong = remote_static(memory, GLOBAL_HANDLES),
             weak = remote_static(memory, WEAK_HANDLES);
    return strong && weak && add(graph, strong) && add(graph, weak);
}

static const struct thread *native_thread(const struct heap_view *view, uint64_t inner_tid)
{
    VECTOR_EACH (thread, &view->snapshot->threads)
        if ((uint64_t)thread->inner_tid == inner_tid && thread_has_registers(thread))
            return thread;
    return NULL;
}

bool java_add_thread_roots(struct java_graph *graph, const struct heap_view *view, uint64_t thread)
{
    const struct remote *memory = &graph->heap->memory;
    const struct java_thread record = {.address = thread};
    marking_add_root(graph->marking, java_thread_object(graph->heap, &record));
    marking_add_root(graph->marking, java_mounted_object(graph->heap, &record));
    add_handle_blocks(graph, remote_get(memory, thread, THREAD_HANDLES));
    uint64_t base = remote_get(memory, thread, THREAD_STACK_BASE);
    uint64_t sp = remote_get(memory, remote_address(memory, thread, THREAD_ANCHOR), ANCHOR_SP);
    // Outside Java code a thread has left its mark, unless it has no Java frames at all.
    if (!sp && remote_get(memory, thread, THREAD_MODE) != remote_constant(memory, MODE_IN_JAVA))
        return true;
    if (!sp) {
        const struct thread *native =
            native_thread(view, REMOTE_CHAIN(memory, thread, THREAD_OS, OS_THREAD_ID));
        if (!native)
            return false;
        marking_add_stack(graph->marking, native, (struct span){0});
        sp = native->registers.value[view->snapshot->arch->sp] - RED_ZONE;
    }
    return base - sp <= remote_get(memory, thread, THREAD_STACK_SIZE) &&
           marking_read_frames(graph->marking, (struct address_range){sp, base});
}
