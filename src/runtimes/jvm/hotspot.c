/*
 * The JVM's generated code on x86-64. By default its compiled methods use the frame pointer as any
 * other register, but the code cache records the size of each one's frame, and its method.
 */
#include "base/clock.h"
#include "runtimes/jvm/hotspot_names.h"
#include "runtimes/provider.h"

#define WORD 8
#define MAX_HEAPS 8
#define MAX_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define FREE_SEGMENT 0xff

struct hotspot {
    struct code_source source;
    struct runtime_context *context;
    struct memory *memory;
    struct hotspot_layout layout;
    struct address_range interpreter;
};

/* Each byte of a heap's segment map says how many segments to go back towards the block's start. */
static uint64_t blob_in_heap(const struct hotspot *hotspot, uint64_t heap, uint64_t address)
{
    const struct hotspot_layout *layout = &hotspot->layout;
    struct memory *memory = hotspot->memory;
    uint64_t low, high, map;
    uint32_t bits;
    if (!memory_read_u64(memory, heap + layout->heap_memory + layout->space_low, &low) ||
        !memory_read_u64(memory, heap + layout->heap_memory + layout->space_high, &high) ||
        address < low || address >= high ||
        !memory_read_u64(memory, heap + layout->heap_segment_map + layout->space_low, &map) ||
        !memory_read_u32(memory, heap + layout->heap_segment_bits, &bits) || bits > 16)
        return 0;
    uint64_t segment = (address - low) >> bits;
    for (int hops = 0; hops < MAX_HOPS; hops++) {
        uint8_t back;
        if (!memory_read(memory, map + segment, &back, 1) || back == FREE_SEGMENT || back > segment)
            break;
        if (!back)
            return low + (segment << bits) + layout->block_header_size;
        segment -= back;
    }
    return 0;
}

static uint64_t find_blob(const struct hotspot *hotspot, uint64_t address)
{
    struct memory *memory = hotspot->memory;
    uint64_t array, heaps, heap, blob = 0;
    uint32_t count;
    if (!memory_read_u64(memory, hotspot->layout.heaps, &array) ||
        !memory_read_u32(memory, array + hotspot->layout.array_length, &count) ||
        !memory_read_u64(memory, array + hotspot->layout.array_items, &heaps))
        return 0;
    for (uint32_t i = 0; !blob && i < MIN(count, MAX_HEAPS); i++) {
        if (memory_read_u64(memory, heaps + i * WORD, &heap))
            blob = blob_in_heap(hotspot, heap, address);
    }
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
    struct memory *memory = hotspot->memory;
    uint32_t words, complete;
    uint64_t code;
    if (!memory_read_u32(memory, blob + hotspot->layout.blob_frame_words, &words) ||
        !memory_read_u32(memory, blob + hotspot->layout.blob_frame_complete, &complete) ||
        !memory_read_u64(memory, blob + hotspot->layout.blob_code, &code))
        return false;
    if (words == 0 || words > MAX_FRAME_WORDS) {
        /* A stub that has made a call has a frame pointer. */
        *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
        return !interrupted;
    }
    if (interrupted && address < code + complete)
        return false;
    if (interrupted)
        words = words_left_at(memory, address, words);
    *rule = rule_with_cfa(X86_64_RSP, (int64_t)words * WORD, words > 1);
    return true;
}

static bool rule_at(struct code_source *self, uint64_t address, bool exact_pc, struct arena *arena,
                    struct unwind_rule *rule)
{
    (void)arena;
    struct hotspot *hotspot = CONTAINER_OF(self, struct hotspot, source);
    if (module_set_find(hotspot->context->modules, address))
        return false;
    if (address >= hotspot->interpreter.start && address < hotspot->interpreter.end) {
        *rule = rule_with_cfa(X86_64_RBP, 2 * WORD, 2);
        return true;
    }
    uint64_t blob = find_blob(hotspot, address);
    return blob && rule_in_blob(hotspot, blob, address, exact_pc, rule);
}

/*
 * The map that jcmd writes is of one moment, and the JVM reuses the room of methods that it frees.
 * So the map's name, which also has the types, stands only if it is of the method that is there.
 */
static void refine(struct code_source *self, uint64_t address, struct code_names *names)
{
    struct hotspot *hotspot = CONTAINER_OF(self, struct hotspot, source);
    if (!names->chain.count || module_set_find(hotspot->context->modules, address))
        return;
    uint64_t blob = find_blob(hotspot, address);
    const char *own =
        blob ? hotspot_method_name(&hotspot->layout, hotspot->memory, blob, names->arena) : NULL;
    const char **shown = &vector_last(&names->chain)->function;
    if (own && !(*shown && strstr(*shown, arena_printf(names->arena, " %s(", own))))
        *shown = own;
}

static bool find_interpreter(struct hotspot *hotspot)
{
    const struct hotspot_layout *layout = &hotspot->layout;
    uint64_t queue, start;
    uint32_t size;
    if (!memory_read_u64(hotspot->memory, layout->interpreter, &queue) ||
        !memory_read_u64(hotspot->memory, queue + layout->queue_buffer, &start) ||
        !memory_read_u32(hotspot->memory, queue + layout->queue_size, &size))
        return false;
    hotspot->interpreter = (struct address_range){start, start + size};
    return true;
}

static void *detect(struct runtime_context *context)
{
    struct module *jvm = module_set_named(context->modules, "libjvm.so");
    if (!jvm || context->target->arch->elf_machine != EM_X86_64)
        return NULL;
    struct hotspot_layout layout;
    if (!hotspot_layout_read(jvm, &context->target->memory, &layout)) {
        if (!deadline_passed(context->deadline))
            warnings_add(context->warnings, WARNING_NOTE, "jvm_unsupported",
                         "the layout of this JVM's code is unknown: for true stacks, start it with "
                         "-XX:+PreserveFramePointer");
        return NULL;
    }
    struct hotspot *hotspot = xmalloc(sizeof(*hotspot));
    *hotspot = (struct hotspot){
        {.rule = rule_at, .refine = refine}, context, &context->target->memory, layout};
    return hotspot;
}

static void add_code(void *state, struct runtime_context *context)
{
    struct hotspot *hotspot = state;
    /* A JVM that has no interpreter yet has run no Java code. */
    if (find_interpreter(hotspot))
        vector_push(&context->sources->list, &hotspot->source);
}

const struct provider hotspot_provider = {
    .name = "hotspot",
    .detect = detect,
    .add_code = add_code,
    .destroy = free,
};
