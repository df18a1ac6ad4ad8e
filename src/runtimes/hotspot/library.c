#include "runtimes/hotspot/library.h"

#define THREAD_CLASS "java/lang/Thread"
#define VIRTUAL_CLASS "java/lang/VirtualThread"
#define CHUNK_CLASS "jdk/internal/vm/StackChunk"
#define MAP_CLASS "java/util/concurrent/ConcurrentHashMap"
#define LONGEST_NAME 80

static const struct {
    const char *class, *name;
} fields[JAVA_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/hotspot/library_fields.def"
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
    java_each_class(jvm, false, look_at, &search);
}
