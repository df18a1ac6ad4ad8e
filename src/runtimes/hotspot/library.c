#include "runtimes/hotspot/library.h"

#define THREAD_CLASS "java/lang/Thread"
#define VIRTUAL_CLASS "java/lang/VirtualThread"
#define CHUNK_CLASS "jdk/internal/vm/StackChunk"
#define MAP_CLASS "java/util/concurrent/ConcurrentHashMap"
#define LONGEST_NAME 80

static const struct {
    const char *class, *name;
} fields[JAVA_FIELD_COUNT] = {
    [STRING_BYTES] = {"java/lang/String", "value"},
    [STRING_CODER] = {"java/lang/String", "coder"},
    [MIRROR_INIT_LOCK] = {"java/lang/Class", "<init_lock>"},
    [MIRROR_COMPONENT] = {"java/lang/Class", "componentType"},
    [THREAD_NAME] = {THREAD_CLASS, "name"},
    [THREAD_ID] = {THREAD_CLASS, "tid"},
    [THREAD_NATIVE] = {THREAD_CLASS, "eetop"},
    [THREAD_BLOCKER] = {THREAD_CLASS, "parkBlocker"},
    [THREAD_STATUS] = {THREAD_CLASS, "threadStatus"},
    [THREAD_HOLDER] = {THREAD_CLASS, "holder"},
    [THREAD_SCOPES] = {THREAD_CLASS, "headStackableScopes"},
    [HOLDER_STATUS] = {THREAD_CLASS "$FieldHolder", "threadStatus"},
    [SYNCHRONIZER_OWNER] = {"java/util/concurrent/locks/AbstractOwnableSynchronizer",
                            "exclusiveOwnerThread"},

    [VIRTUAL_STATE] = {VIRTUAL_CLASS, "state"},
    [VIRTUAL_CONTINUATION] = {VIRTUAL_CLASS, "cont"},
    [VIRTUAL_CARRIER] = {VIRTUAL_CLASS, "carrierThread"},
    [VIRTUAL_WAITER] = {VIRTUAL_CLASS, "objectWaiter"},
    [VIRTUAL_NEW] = {VIRTUAL_CLASS, "NEW"},
    [VIRTUAL_PARKED] = {VIRTUAL_CLASS, "PARKED"},
    [VIRTUAL_TIMED_PARKED] = {VIRTUAL_CLASS, "TIMED_PARKED"},
    [VIRTUAL_BLOCKED] = {VIRTUAL_CLASS, "BLOCKED"},
    [VIRTUAL_WAIT] = {VIRTUAL_CLASS, "WAIT"},
    [VIRTUAL_TIMED_WAIT] = {VIRTUAL_CLASS, "TIMED_WAIT"},
    [VIRTUAL_TERMINATED] = {VIRTUAL_CLASS, "TERMINATED"},
    [CONTINUATION_TAIL] = {"jdk/internal/vm/Continuation", "tail"},
    [CHUNK_PARENT] = {CHUNK_CLASS, "parent"},
    [CHUNK_SIZE] = {CHUNK_CLASS, "size"},
    [CHUNK_SP] = {CHUNK_CLASS, "sp"},
    [CHUNK_BOTTOM] = {CHUNK_CLASS, "bottom"},
    [CHUNK_ARGUMENTS] = {CHUNK_CLASS, "argsize"},
    [CHUNK_LOCK_COUNT] = {CHUNK_CLASS, "lockStackSize"},

    [CONTAINERS] = {"jdk/internal/vm/ThreadContainers", "CONTAINER_REGISTRY"},
    [ROOT_THREADS] = {"jdk/internal/vm/ThreadContainers$RootContainer$TrackingRootContainer",
                      "VTHREADS"},
    [EXECUTOR_THREADS] = {"java/util/concurrent/ThreadPerTaskExecutor", "threads"},
    [SHARED_THREADS] = {"jdk/internal/vm/SharedThreadContainer", "virtualThreads"},
    [SCOPE_PREVIOUS] = {"jdk/internal/vm/StackableScope", "previous"},
    [SCOPE_FLOCK] = {"jdk/internal/misc/ThreadFlock$ThreadContainerImpl", "flock"},
    [FLOCK_THREADS] = {"jdk/internal/misc/ThreadFlock", "threads"},
    [REFERENCE_TARGET] = {"java/lang/ref/Reference", "referent"},
    [SET_MAP] = {MAP_CLASS "$CollectionView", "map"},
    [MAP_TABLE] = {MAP_CLASS, "table"},
    [NODE_KEY] = {MAP_CLASS "$Node", "key"},
    [NODE_NEXT] = {MAP_CLASS "$Node", "next"},
    [NODE_NEXT_TABLE] = {MAP_CLASS "$ForwardingNode", "nextTable"},
    [NODE_FIRST] = {MAP_CLASS "$TreeBin", "first"},
};

struct search {
    struct jvm *jvm;
    struct java_library *library;
    bool has_length[LONGEST_NAME];
};

static void look_at(void *argument, uint64_t class)
{
    struct search *search = argument;
    struct jvm *jvm = search->jvm;
    uint64_t symbol = remote_get(&jvm->vm, class, CLASS_NAME);
    uint64_t length = remote_get(&jvm->vm, symbol, SYMBOL_LENGTH);
    char name[LONGEST_NAME] = "";
    if (length >= LONGEST_NAME || !search->has_length[length] ||
        !memory_read(jvm->vm.memory, remote_address(&jvm->vm, symbol, SYMBOL_TEXT), name, length))
        return;
    for (size_t i = 0; i < JAVA_FIELD_COUNT; i++) {
        if (strcmp(name, fields[i].class) != 0)
            continue;
        search->library->at[i].class = java_class_at(jvm, class);
        search->library->at[i].offset =
            java_field_offset(jvm, search->library->at[i].class, fields[i].name);
    }
}

void java_library_find(struct jvm *jvm, struct java_library *library)
{
    struct search search = {jvm, library};
    for (size_t i = 0; i < JAVA_FIELD_COUNT; i++)
        search.has_length[strlen(fields[i].class)] = true;
    java_each_class(jvm, remote_get(&jvm->vm, remote_static(&jvm->vm, OBJECT_CLASS), CLASS_LOADER),
                    look_at, &search);
}
