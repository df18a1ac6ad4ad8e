#include "runtimes/hotspot/class_init.h"

#include "runtimes/hotspot/blockers.h"

struct search {
    struct jvm *jvm;
    struct hash_map *known; /* classes, numbered from 1 */
};

static void note_if_initializing(void *argument, uint64_t class)
{
    struct search *search = argument;
    const struct remote *vm = &search->jvm->vm;
    if (remote_get_signed(vm, class, CLASS_LAYOUT) > 0 &&
        remote_get(vm, class, CLASS_STATE) == remote_constant(vm, CLASS_BEING_INITIALIZED))
        hash_map_put(search->known, search->known->count, class);
}

const struct java_class *java_class_awaited(const struct java_model *model, struct hash_map *known,
                                            uint64_t monitor)
{
    struct jvm *jvm = model->jvm;
    struct search search = {jvm, known};
    if (!known->count) {
        hash_map_put(known, 0, 0);
        java_each_class(jvm, true, note_if_initializing, &search);
    }
    struct java_heap heap = java_heap_of(model, &jvm->process->target->memory);
    uint64_t lock = java_monitor_blocker(&heap, BLOCKER_NOTIFY, monitor).object;
    enum java_field field = MIRROR_INIT_LOCK;
    while (field < MIRROR_COMPONENT && !model->library.at[field].offset)
        field++;
    for (uint64_t i = 1; lock && i < known->count; i++) {
        uint64_t class = *hash_map_find(known, i);
        if (java_reference(&heap, java_mirror(&heap, class), field) == lock)
            return java_class_at(jvm, class);
    }
    return NULL;
}
