/* The fields of the Java library's classes that tell about threads and locks. */
#pragma once

#include "runtimes/hotspot/classes.h"

enum java_field {
    STRING_BYTES,
    STRING_CODER,
    MIRROR_INIT_LOCK,
    MIRROR_COMPONENT, /* up to 21 it doubles as that lock */
    THREAD_NAME,
    THREAD_ID,
    THREAD_NATIVE, /* its JavaThread, or 0 */
    THREAD_BLOCKER,
    THREAD_STATUS,
    THREAD_HOLDER,
    THREAD_SCOPES,
    HOLDER_STATUS,
    SYNCHRONIZER_OWNER,

    VIRTUAL_STATE,
    VIRTUAL_CONTINUATION,
    VIRTUAL_CARRIER,
    VIRTUAL_WAITER,
    VIRTUAL_NEW,
    VIRTUAL_PARKED,
    VIRTUAL_TIMED_PARKED,
    VIRTUAL_BLOCKED,
    VIRTUAL_WAIT,
    VIRTUAL_TIMED_WAIT,
    VIRTUAL_TERMINATED,
    CONTINUATION_TAIL,
    CHUNK_PARENT,
    CHUNK_SIZE,
    CHUNK_SP,
    CHUNK_BOTTOM,
    CHUNK_ARGUMENTS,
    CHUNK_LOCK_COUNT,

    CONTAINERS,
    ROOT_THREADS,
    EXECUTOR_THREADS,
    SHARED_THREADS,
    SCOPE_PREVIOUS,
    SCOPE_FLOCK,
    FLOCK_THREADS,
    REFERENCE_TARGET,
    SET_MAP,
    MAP_TABLE,
    NODE_KEY,
    NODE_NEXT,
    NODE_NEXT_TABLE,
    NODE_FIRST,
    JAVA_FIELD_COUNT,
};

/* A field whose class is not loaded has no class, and one that the class lacks has offset 0. */
struct java_library {
    struct {
        const struct java_class *class;
        uint32_t offset;
    } at[JAVA_FIELD_COUNT];
};

void java_library_find(struct jvm *jvm, struct java_library *library);
