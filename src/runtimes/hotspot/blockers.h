/* The object that a thread waits on, and what it says of its owner. */
#pragma once

#include "runtimes/hotspot/objects.h"
#include "tasks/wait.h"

enum java_blocker_kind { BLOCKER_NONE, BLOCKER_MONITOR, BLOCKER_NOTIFY, BLOCKER_PARK };

/* A Java thread. */
struct java_identity {
    uint64_t native; /* its JavaThread, or 0 for a virtual one */
    uint64_t id;
};

struct java_blocker {
    enum java_blocker_kind kind;
    uint64_t monitor;
    uint64_t object;
    uint64_t epoch; /* of that address */
    const struct java_class *class;
    const struct java_class *mirrored; /* if the object is a Class */
    uint64_t owner_word, stack_locker; /* of a monitor */
    struct java_identity thread; /* that owns a synchronizer, or whose end Object.wait awaits */
    struct evidence evidence;
    bool is_sound;
};

struct java_blocker java_monitor_blocker(struct java_heap *heap, enum java_blocker_kind kind,
                                         uint64_t monitor);
/* What a Thread object has told LockSupport that it parks for. The object may be 0. */
struct java_blocker java_park_blocker(struct java_heap *heap, uint64_t thread);
/* Whether Object.wait has been notified, and needs only the monitor. */
bool java_is_reentering(struct java_heap *heap, uint64_t thread);
