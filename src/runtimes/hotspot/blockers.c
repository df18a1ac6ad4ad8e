#include "runtimes/hotspot/blockers.h"

#define FIRST_WITH_WEAK_OBJECT 16
#define BLOCKED_ON_MONITOR_ENTER 1025

static struct java_blocker blocker_on(struct java_heap *heap, enum java_blocker_kind kind,
                                      uint64_t object)
{
    return (struct java_blocker){kind, .object = object, .epoch = heap->epoch,
                                 .class = java_class_of(heap, object),
                                 .is_sound = java_heap_is_sound(heap)};
}

static struct java_identity identity_of(struct java_heap *heap, uint64_t thread)
{
    return (struct java_identity){java_number(heap, thread, THREAD_NATIVE, WORD),
                                  java_number(heap, thread, THREAD_ID, WORD)};
}

struct java_blocker java_monitor_blocker(struct java_heap *heap, enum java_blocker_kind kind,
                                         uint64_t monitor)
{
    struct jvm *jvm = heap->model->jvm;
    struct java_blocker blocker =
        blocker_on(heap, kind, java_root(heap, monitor, MONITOR_OBJECT, FIRST_WITH_WEAK_OBJECT));
    blocker.monitor = monitor;
    if (kind == BLOCKER_NOTIFY) {
        blocker.thread = identity_of(heap, blocker.object);
        return blocker;
    }
    blocker.owner_word = remote_get(&heap->memory, monitor, MONITOR_OWNER);
    blocker.stack_locker = remote_get(&heap->memory, monitor, MONITOR_STACK_LOCKER);
    blocker.evidence = (struct evidence){remote_address(&heap->memory, monitor, MONITOR_OWNER),
                                         blocker.owner_word, WORD};
    if (java_has(heap, blocker.object, MIRROR_NAME)) {
        uint64_t class = remote_word(&heap->memory,
                                     blocker.object + remote_static(&jvm->vm, MIRROR_CLASS_OFFSET));
        blocker.mirrored = heap->only_copies ? NULL : java_class_at(jvm, class);
    }
    return blocker;
}

struct java_blocker java_park_blocker(struct java_heap *heap, uint64_t thread)
{
    struct java_blocker blocker =
        blocker_on(heap, BLOCKER_PARK, java_reference(heap, thread, THREAD_BLOCKER));
    blocker.thread = identity_of(heap, java_reference(heap, blocker.object, SYNCHRONIZER_OWNER));
    if (blocker.thread.id) {
        size_t size = heap->model->has_narrow_references ? sizeof(uint32_t) : WORD;
        blocker.evidence =
            (struct evidence){java_slot(heap, blocker.object, SYNCHRONIZER_OWNER),
                              java_number(heap, blocker.object, SYNCHRONIZER_OWNER, size), size};
    }
    return blocker;
}

bool java_is_reentering(struct java_heap *heap, uint64_t thread)
{
    uint64_t holder = java_reference(heap, thread, THREAD_HOLDER);
    return (holder ? java_number(heap, holder, HOLDER_STATUS, 4)
                   : java_number(heap, thread, THREAD_STATUS, 4)) == BLOCKED_ON_MONITOR_ENTER;
}
