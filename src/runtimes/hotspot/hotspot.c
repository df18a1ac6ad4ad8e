/*
 * The JVM's generated code on x86-64. By default its compiled methods use the frame pointer as any
 * other register, but the code cache records the size of each one's frame, and its method.
 */
#include "base/clock.h"
#include "remote/page_cache.h"
#include "runtimes/hotspot/names.h"
#include "runtimes/runtime.h"

#define WORD 8
#define MAX_HEAPS 8
#define MAX_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define FREE_SEGMENT 0xff

struct hotspot {
    struct code_source source;
    struct process *process;
    struct layout layout;
    struct remote vm;
    struct address_range interpreter;
    bool has_virtual_threads;
};

/* Each byte of a heap's segment map says how many segments to go back towards the block's start. */
static uint64_t blob_in_heap(const struct remote *vm, uint64_t heap, uint64_t address)
{
    uint64_t space = remote_address(vm, heap, HEAP_MEMORY), low = remote_get(vm, space, SPACE_LOW);
    uint64_t map = remote_get(vm, remote_address(vm, heap, HEAP_SEGMENT_MAP), SPACE_LOW);
    uint64_t bits = remote_get(vm, heap, HEAP_SEGMENT_BITS);
    if (address < low || address >= remote_get(vm, space, SPACE_HIGH) || bits > 16)
        return 0;
    uint64_t segment = (address - low) >> bits;
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        uint8_t back;
        if (!memory_read(vm->memory, map + segment, &back, 1) || back == FREE_SEGMENT ||
            back > segment)
            break;
        if (!back)
            return low + (segment << bits) + remote_size(vm, HEAP_BLOCK);
        segment -= back;
    }
    return 0;
}

static uint64_t find_blob(const struct remote *vm, uint64_t address)
{
    uint64_t array = remote_static(vm, CODE_HEAPS), blob = 0;
    uint64_t heaps = remote_get(vm, array, ARRAY_ITEMS);
    for (size_t i = 0; !blob && i < MIN(remote_get(vm, array, ARRAY_LENGTH), MAX_HEAPS); i++)
        blob = blob_in_heap(vm, remote_word(vm, heaps + i * WORD), address);
    return blob;
}

/* An epilogue is: add to rsp; pop rbp; cmp rsp with the thread's poll word; ja; ret. */
static uint32_t words_left_at(struct memory *memory, uint64_t pc, uint32_t frame_words)
{
    uint8_t code[7];
    if (!memory_read(memory, pc, code, sizeof(code)))
        return frame_words;
    if (code[0] == 0x5d)
        return 2;
    bool polls = code[0] == 0x49 && code[1] == 0x3b && (code[2] & 0x3f) == 0x27;
    bool branches = code[0] == 0x0f && code[1] == 0x87 && code[6] == 0xc3;
    return polls || branches || code[0] == 0xc3 ? 1 : frame_words;
}

static struct unwind_rule rule_with_cfa(unsigned base, int64_t offset, size_t saved_count)
{
    static const struct saved_register saved[] = {
        {X86_64_RBP, {LOCATION_AT_CFA, .offset = -2 * WORD}},
        /* An interpreted frame grows into its caller's, whose true sp it keeps here. */
        {X86_64_RSP, {LOCATION_AT_CFA, .offset = -3 * WORD}},
    };
    return (struct unwind_rule){
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, base, offset},
        .return_address = {LOCATION_AT_CFA, .offset = -WORD},
        .saved = saved,
        .saved_count = saved_count,
    };
}

static bool rule_in_blob(const struct hotspot *hotspot, uint64_t blob, uint64_t address,
                         bool interrupted, struct unwind_rule *rule)
{
    const struct remote *vm = &hotspot->vm;
    uint64_t words, code = remote_get(vm, blob, BLOB_CODE);
    uint64_t complete = remote_get(vm, blob, BLOB_FRAME_COMPLETE);
    if (!code || !remote_read(vm, blob, BLOB_FRAME_WORDS, &words))
        return false;
    if (words == 0 || words > MAX_FRAME_WORDS) {
        /* A stub that has made a call has a frame pointer. */
        *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
        return !interrupted;
    }
    if (interrupted && address < code + complete)
        return false;
    if (interrupted)
        words = words_left_at(vm->memory, address, words);
    *rule = rule_with_cfa(X86_64_RSP, (int64_t)words * WORD, words > 1);
    return true;
}

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    (void)arena;
    struct hotspot *hotspot = CONTAINER_OF(self, struct hotspot, source);
    if (module_set_find(hotspot->process->modules, address))
        return false;
    if (address >= hotspot->interpreter.start && address < hotspot->interpreter.end) {
        *rule = rule_with_cfa(X86_64_RBP, 2 * WORD, 2);
        return true;
    }
    uint64_t blob = find_blob(&hotspot->vm, address);
    return blob && rule_in_blob(hotspot, blob, address, exact_pc, rule);
}

/*
 * The map that jcmd writes is of one moment, and the JVM reuses the room of methods that it frees.
 * So the map's name, which also has the types, stands only if it is of the method that is there.
 */
static void refine(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct hotspot *hotspot = CONTAINER_OF(self, struct hotspot, source);
    if (!names->chain.count || module_set_find(hotspot->process->modules, address))
        return;
    uint64_t blob = find_blob(&hotspot->vm, address);
    const char *own = blob ? hotspot_method_name(&hotspot->vm, blob, names->arena) : NULL;
    const char **shown = &vector_last(&names->chain)->function;
    if (own && !(*shown && strstr(*shown, arena_printf(names->arena, " %s(", own))))
        *shown = own;
}

static void *detect(struct process *process)
{
    struct module *jvm = module_set_named(process->modules, "libjvm.so");
    if (!jvm || process->target->arch->elf_machine != EM_X86_64)
        return NULL;
    struct layout layout;
    AUTO_CACHE struct page_cache cache;
    page_cache_init(&cache, &process->target->memory);
    if (!hotspot_layout_read(jvm, &cache.memory, &layout)) {
        if (!deadline_passed(process->deadline))
            warnings_add(process->warnings, WARNING_NOTE, "jvm_unsupported",
                         "the layout of this JVM's code is unknown: for true stacks, start it with "
                         "-XX:+PreserveFramePointer");
        return NULL;
    }
    struct hotspot *hotspot = xmalloc(sizeof(*hotspot));
    *hotspot = (struct hotspot){{.rule = rule_at, .refine = refine},
                                process,
                                layout,
                                {&hotspot->layout, &process->target->memory}};
    hotspot->has_virtual_threads = hotspot_has_used_class(&hotspot->vm, "java/lang/VirtualThread");
    if (hotspot->has_virtual_threads && process->options->fibers != FIBERS_NONE)
        warnings_add(process->warnings, WARNING_INCOMPLETE, "runtime_unsupported",
                     "the process uses virtual threads, which cannot be listed: those that are not "
                     "running are missing");
    return hotspot;
}

/* A virtual thread that has resumed returns into a stub, and keeps its older frames on the heap. */
static void mark_skipped_frames(void *state, const struct stack_in_progress *stack)
{
    struct hotspot *hotspot = state;
    if (!hotspot->has_virtual_threads || stack->trace->end != END_OUTERMOST)
        return;
    VECTOR_EACH (frame, &stack->trace->frames) {
        uint64_t blob = find_blob(&hotspot->vm, frame->pc);
        if (blob && hotspot_blob_is(&hotspot->vm, blob, LIST("StubRoutines (continuation*")))
            stack->trace->end = END_UNCERTAIN;
    }
}

static struct code_source *code(void *state, const struct instant *instant)
{
    (void)instant;
    struct hotspot *hotspot = state;
    uint64_t queue = remote_static(&hotspot->vm, INTERPRETER_CODE);
    uint64_t start = remote_get(&hotspot->vm, queue, QUEUE_BUFFER);
    hotspot->interpreter =
        (struct address_range){start, start + remote_get(&hotspot->vm, queue, QUEUE_SIZE)};
    /* A JVM that has no interpreter yet has run no Java code. */
    return start ? &hotspot->source : NULL;
}

/* A frame without a method is one of the JVM's stubs. */
static bool is_library(const struct frame_names *frame)
{
    return string_matches(frame->origin, LIST("jvm", "java")) &&
           (!frame->function || !strchr(frame->function, '.') ||
            string_matches(frame->function, LIST("java.*", "jdk.*", "sun.*", "com.sun.*",
                                                 "* java.*", "* jdk.*", "* sun.*")));
}

const struct runtime hotspot_runtime = {
    .info = {.labels = LIST("jvm", "java"),
             .modules =
                 LIST("libjvm.so", "libjli.so", "libjava.so", "libnio.so", "libnet.so", "java"),
             .interpreters = LIST("JavaCalls::call_helper*"),
             .is_library = is_library},
    .detect = detect,
    .code = code,
    .frames = mark_skipped_frames,
    .destroy = free,
};
