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

/*
 * An epilogue is: add to rsp; pop rbp; poll for a safepoint; ret. The poll compares rsp with a word
 * of the thread and branches. Before 16 it reads a page, whose address it may first load into r10.
 */
static uint32_t words_left_at(struct memory *memory, uint64_t pc, uint32_t frame_words)
{
    static const char read_and_return[] = "\x41\x85\x02\xc3";
    uint8_t code[14];
    if (!memory_read(memory, pc, code, sizeof(code)))
        return frame_words;
    if (code[0] == 0x5d)
        return 2;
    bool compares = code[0] == 0x49 && code[1] == 0x3b && (code[2] & 0x3f) == 0x27;
    bool ends_poll =
        ((code[0] == 0x0f && code[1] == 0x87) || (code[0] == 0x85 && code[1] == 0x05)) &&
        code[6] == 0xc3;
    size_t load = code[0] == 0x4d && code[1] == 0x8b   ? 7
                  : code[0] == 0x49 && code[1] == 0xba ? 10
                                                       : 0;
    bool reads_page = !memcmp(code + load, read_and_return, strlen(read_and_return));
    return compares || ends_poll || reads_page || code[0] == 0xc3 ? 1 : frame_words;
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

bool jvm_unwind_rule(struct jvm *jvm, uint64_t address, bool exact_pc, struct unwind_rule *rule)
{
    if (jvm_is_interpreter(jvm, address)) {
        *rule = rule_with_cfa(X86_64_RBP, (int64_t)2 * WORD, 2);
        return true;
    }
    uint64_t blob = jvm_blob_at(jvm, address);
    if (!blob)
        return false;
    uint32_t words = jvm_blob_frame_size(jvm, blob) / WORD;
    if (!words) {
        /* A stub that has made a call has a frame pointer. */
        *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .via = VIA_FRAME_POINTER};
        return !exact_pc;
    }
    if (exact_pc &&
        address < jvm_blob_code(jvm, blob) + remote_get(&jvm->vm, blob, BLOB_FRAME_COMPLETE))
        return false;
    if (exact_pc)
        words = words_left_at(jvm->vm.memory, address, words);
    *rule = rule_with_cfa(X86_64_RSP, (int64_t)words * WORD, words > 1);
    return true;
}
