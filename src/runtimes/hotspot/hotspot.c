/* The JVM: Java frames, threads, locks and virtual threads. */
#include "base/clock.h"
#include "base/text.h"
#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/jars.h"
#include "runtimes/hotspot/kotlin/coroutines.h"
#include "runtimes/hotspot/ownerless/observe.h"
#include "runtimes/hotspot/thread_tasks.h"
#include "runtimes/hotspot/virtual/unmounted.h"
#include "runtimes/unlisted/scripts.h"

#define NEWEST_KNOWN 27

struct hotspot {
    struct java_heap heap; /* what the reader of threads is given */
    struct code_source source;
    struct jvm jvm;
    struct java_model model;
};

_Static_assert(offsetof(struct hotspot, heap) == 0, "the reader of threads is given the state");

static void warn_of_missing_features(struct process *process, const struct layout *layout)
{
    static const char *const losses[] = {
        [FEATURE_METHODS] = "Java frames have no names",
        [FEATURE_SCOPES] = "compiled frames have no lines, and inlined methods are missing",
        [FEATURE_THREADS] = "threads have no Java names or waits",
        [FEATURE_OBJECTS] =
            "thread names, java.util.concurrent's locks and virtual threads are missing",
    };
    for (unsigned feature = FEATURE_METHODS; feature < ARRAY_SIZE(losses); feature++)
        if (!layout_has_feature(layout, feature))
            warnings_add(process->warnings, WARNING_INCOMPLETE, "jvm_unsupported",
                         "this JVM is not built as expected, so %s", losses[feature]);
}

/*
 * vmStructs says where things are, but not how they are encoded. Every JVM that has started has the
 * classes Object, String and Thread. Tables of lines and scopes are checked as they are read.
 */
static void check_encodings(struct jvm *jvm, struct java_library *library)
{
    const struct java_class *object = java_class_at(jvm, remote_static(&jvm->vm, OBJECT_CLASS));
    if (!object || !same_string(object->name, "java.lang.Object"))
        jvm->layout.missing_features |= 1U << FEATURE_METHODS;
    bool is_sound = library->at[STRING_BYTES].offset && library->at[THREAD_NAME].offset;
    for (size_t i = 0; i < JAVA_FIELD_COUNT; i++)
        is_sound &= !library->at[i].class || java_fields_decode(jvm, library->at[i].class);
    if (!is_sound) {
        jvm->layout.missing_features |= 1U << FEATURE_OBJECTS;
        *library = (struct java_library){0};
    }
}

static bool load(struct binary *binary, struct process *process)
{
    if (!starts_with(path_basename(binary->module->path), "libjvm.so"))
        return false;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    return hotspot_layout_read(binary->module, &cache.memory, binary->facts) ||
           binary_refuse(binary, "the layout of this JVM's code is unknown");
}

static void *detect(struct process *process, const struct binaries *binaries)
{
    const struct binary *binary = binaries->list.items;
    if (!hotspot_abi_for(process->target->arch)) {
        warn_of_unread_scripts(process, "Java", " in a 32-bit process");
        return NULL;
    }
    if (*binary->refusal) {
        if (!deadline_passed(process->deadline))
            warnings_add(process->warnings, WARNING_INCOMPLETE, "jvm_unsupported",
                         "%s: for true stacks, start it with -XX:+PreserveFramePointer",
                         binary->refusal);
        return NULL;
    }
    struct hotspot *hotspot = xcalloc(1, sizeof(*hotspot));
    struct jvm *jvm = &hotspot->jvm;
    jvm->process = process;
    jvm->module = binary->module;
    jvm->abi = hotspot_abi_for(process->target->arch);
    jvm->layout = *(struct layout *)binary->facts;
    page_cache_init(&jvm->cache, &process->target->memory);
    jvm->vm = (struct remote){&jvm->layout, &jvm->cache.memory};
    hotspot->heap.model = &hotspot->model;
    // 8 gives HotSpot's own number, 25.
    jvm->major =
        jvm_has(jvm, ONLY_CODE_HEAP) ? 8 : (unsigned)remote_static(&jvm->vm, MAJOR_VERSION);
    java_model_init(&hotspot->model, jvm);
    jvm->model = &hotspot->model;
    if (jvm->major > NEWEST_KNOWN)
        check_encodings(jvm, &hotspot->model.library);
    warn_of_missing_features(process, &jvm->layout);
    return hotspot;
}

static void describe(void *state, struct task_walk *walk)
{
    struct hotspot *hotspot = state;
    hotspot->heap = java_heap_of(&hotspot->model, &walk->reader->memory);
    struct java_threads threads;
    threads.items = walk_read_threads(walk, &threads.count, &(bool){0});
    java_read_names(&hotspot->model, walk, &threads);
    walk->tasks->main_package = java_main_package(&hotspot->jvm, walk->tasks->arena);
    VECTOR_EACH (thread, &threads)
        java_settle_trace(&hotspot->jvm, walk, thread);
    struct java_owners owners = {&hotspot->model, walk, &threads};
    java_owners_index(&owners, &hotspot->heap);
    struct java_unmounted unmounted = {0};
    if (walk->wants_fibers && threads.count)
        java_read_unmounted(&owners, &unmounted);
    VECTOR_EACH (thread, &threads)
        java_add_thread(&owners, thread);
    java_add_unmounted(&owners, &unmounted);
    if (walk->wants_fibers && threads.count)
        kotlin_add_coroutines(&hotspot->model, walk, &threads);
    java_observe(&hotspot->heap, walk, &threads);
    java_unmounted_free(&unmounted);
    java_owners_free(&owners);
}

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    struct jvm *jvm = &CONTAINER_OF(self, struct hotspot, source)->jvm;
    return !module_set_find(jvm->process->modules, address) &&
           jvm_unwind_rule(jvm, address, exact_pc, arena, rule);
}

/* Java's own frames have become logical ones, so what is left is a stub. */
static bool name_at(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct jvm *jvm = &CONTAINER_OF(self, struct hotspot, source)->jvm;
    const struct java_place *place =
        module_set_find(jvm->process->modules, address) ? NULL : java_compiled_place(jvm, address);
    if (!place || !place->stub || ends_with(place->stub, "nmethod"))
        return false;
    names->origin = JVM_LABEL;
    vector_push(&names->chain, (struct code_name){place->stub});
    return true;
}

static struct code_source *code(void *state, UNUSED const struct instant *instant)
{
    struct hotspot *hotspot = state;
    struct jvm *jvm = &hotspot->jvm;
    page_cache_forget(&jvm->cache);
    uint64_t queue = remote_static(&jvm->vm, INTERPRETER_CODE);
    uint64_t start = remote_get(&jvm->vm, queue, QUEUE_BUFFER);
    jvm->interpreter =
        (struct address_range){start, start + remote_get(&jvm->vm, queue, QUEUE_SIZE)};
    hotspot->source = (struct code_source){.rule = rule_at, .name = name_at};
    /* A JVM that has no interpreter yet has run no Java code. */
    return start ? &hotspot->source : NULL;
}

static void name_frames(void *state, const struct stack_in_progress *stack)
{
    struct hotspot *hotspot = state;
    java_name_frames(&hotspot->jvm, stack->trace, stack->bytes, NULL, stack->table);
}

static void destroy(void *state)
{
    struct jvm *jvm = &((struct hotspot *)state)->jvm;
    page_cache_free(&jvm->cache);
    hash_map_free(&jvm->classes);
    hash_map_free(&jvm->methods);
    hash_map_free(&jvm->places);
    hash_map_free(&jvm->calls_on_new);
    hash_map_free(&jvm->jars);
    key_map_free(&jvm->field_offsets);
    arena_free(&jvm->arena);
    free(state);
}

/* A frame without a method is one of the JVM's stubs. A perf map puts a type before the name. */
static bool is_library(const struct frame_names *frame)
{
    const char *name = frame->function, *space = name ? strchr(name, ' ') : NULL;
    return string_matches(frame->origin, LIST(JVM_LABEL, "java")) &&
           (!name || !strchr(name, '.') || java_is_library(space ? space + 1 : name) ||
            strstr(name, "$$Lambda"));
}

/* One jar may hold a program with all its libraries, and one program have many jars. */
static struct package package_of(const struct frame_names *frame)
{
    bool is_in_jar = same_string(frame->origin, JVM_LABEL) && frame->assembly && frame->function;
    const char *method = is_in_jar ? strrchr(frame->function, '.') : NULL;
    return method ? java_package_root(frame->function, (size_t)(method - frame->function))
                  : (struct package){0};
}

/* Only the JVM's own loaders may define a class in these packages. */
static bool is_public(const struct frame_names *frame)
{
    return same_string(frame->origin, JVM_LABEL) &&
           (starts_with(frame->function, "java.") ||
            starts_with(frame->function, "jdk.internal.") ||
            starts_with(frame->function, "sun.nio."));
}

const struct runtime hotspot_runtime = {
    .info = {.labels = LIST(JVM_LABEL, "java"),
             .wait_labels =
                 LIST("monitor", "class initialization", "Object.wait", "park", "carrier"),
             .modules =
                 LIST("libjvm.so", "libjli.so", "libjava.so", "libnio.so", "libnet.so", "java"),
             .interpreters = LIST("JavaCalls::call_helper*"),
             .noun = "virtual thread",
             .is_library = is_library,
             .package_of = package_of,
             .is_public = is_public},
    .load = load,
    .facts_size = sizeof(struct layout),
    .detect = detect,
    .steps = {&java_thread_reader, .describe = describe, .follows_pointers = true},
    .has_threads = true,
    .code = code,
    .frames = name_frames,
    .destroy = destroy,
};
