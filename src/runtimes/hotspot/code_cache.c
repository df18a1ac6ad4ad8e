#include "runtimes/hotspot/code_cache.h"

#define MAX_HEAPS 8
#define MAX_HOPS 4096
#define MAX_FRAME_WORDS (1 << 20)
#define FREE_SEGMENT 0xff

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

uint64_t jvm_blob_at(struct jvm *jvm, uint64_t address)
{
    const struct remote *vm = &jvm->vm;
    uint64_t array = remote_static(vm, CODE_HEAPS), blob = 0;
    if (jvm_has(jvm, ONLY_CODE_HEAP))
        return blob_in_heap(vm, array, address);
    uint64_t heaps = remote_get(vm, array, ARRAY_ITEMS);
    for (size_t i = 0; !blob && i < MIN(remote_get(vm, array, ARRAY_LENGTH), MAX_HEAPS); i++)
        blob = blob_in_heap(vm, remote_word(vm, heaps + i * WORD), address);
    return blob;
}

const char *jvm_blob_kind(struct jvm *jvm, uint64_t blob)
{
    char kind[64];
    return memory_read_string(jvm->vm.memory, remote_get(&jvm->vm, blob, BLOB_KIND), kind,
                              sizeof(kind))
               ? arena_strdup(&jvm->arena, kind)
               : NULL;
}

uint64_t jvm_blob_code(struct jvm *jvm, uint64_t blob)
{
    return jvm_has(jvm, BLOB_CODE_OFFSET) ? blob + remote_get(&jvm->vm, blob, BLOB_CODE_OFFSET)
                                          : remote_get(&jvm->vm, blob, BLOB_CODE);
}

uint64_t jvm_blob_frame_size(struct jvm *jvm, uint64_t blob)
{
    uint64_t words = remote_get(&jvm->vm, blob, BLOB_FRAME_WORDS);
    return words > MAX_FRAME_WORDS ? 0 : words * WORD;
}

enum { SAVES_NOTHING, SAVES_FP, SAVES_FP_AND_SP };

static struct unwind_rule rule_with_cfa(const struct arch *arch, struct location cfa,
                                        size_t saved_count, struct arena *arena)
{
    const struct saved_register saved[] = {
        {arch->fp, {LOCATION_AT_CFA, .offset = -2 * WORD}},
        /* An interpreted frame grows into its caller's, whose true sp it keeps here. */
        {arch->sp, {LOCATION_AT_CFA, .offset = -3 * WORD}},
    };
    return (struct unwind_rule){
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = cfa,
        .return_address =
            saved_count || arch->call_pushes
                ? (struct location){LOCATION_AT_CFA, .offset = -WORD}
                : (struct location){LOCATION_REGISTER_PLUS, arch->return_address_column},
        .saved = arena_copy(arena, saved, sizeof(saved)),
        .saved_count = saved_count,
    };
}

bool jvm_unwind_rule(struct jvm *jvm, uint64_t address, bool exact_pc, struct arena *arena,
                     struct unwind_rule *rule)
{
    const struct arch *arch = jvm->module->arch;
    if (jvm_is_interpreter(jvm, address)) {
        struct location cfa = {LOCATION_REGISTER_PLUS, arch->fp, (int64_t)2 * WORD};
        *rule = rule_with_cfa(arch, cfa, SAVES_FP_AND_SP, arena);
        return true;
    }
    uint64_t blob = jvm_blob_at(jvm, address);
    if (!blob)
        return false;
    struct compiled_frame frame = {
        .pc = address + !exact_pc,
        .exact_pc = exact_pc,
        .is_method = same_string(jvm_blob_kind(jvm, blob), "nmethod"),
        .prologue_end = jvm_blob_code(jvm, blob) + remote_get(&jvm->vm, blob, BLOB_FRAME_COMPLETE),
        .size = (int64_t)jvm_blob_frame_size(jvm, blob),
    };
    if (!frame.size) {
        /* A stub that has made a call has a frame pointer. */
        *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
        return !exact_pc;
    }
    frame.has_record = frame.size > WORD;
    if (!jvm->abi->measure(jvm->vm.memory, &frame))
        return false;
    *rule = rule_with_cfa(arch, (struct location){LOCATION_REGISTER_PLUS, arch->sp, frame.size},
                          frame.has_record ? SAVES_FP : SAVES_NOTHING, arena);
    return true;
}
