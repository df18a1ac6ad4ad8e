/* The x86-64 tables. */
#include "runtimes/stack_search/machine/x86_64_switch.h"

#include <string.h>

#define RECORD(offset)                                                                             \
    {                                                                                              \
        PLACE_RECORD, offset, false                                                                \
    }
#define MANGLED(offset)                                                                            \
    {                                                                                              \
        PLACE_RECORD, offset, true                                                                 \
    }

/* Offsets count from the saved rsp, which is at 0xa0 in a ucontext_t and 0x30 in a jmp_buf. */
#define UCONTEXT_FIELDS                                                                            \
    .pc = RECORD(8), .saved = {[X86_64_RBX] = RECORD(-0x20), [X86_64_RBP] = RECORD(-0x28),         \
                               [X86_64_R12] = RECORD(-0x58), [X86_64_R13] = RECORD(-0x50),         \
                               [X86_64_R14] = RECORD(-0x48), [X86_64_R15] = RECORD(-0x40)},        \
    .self_pointer_at = 0x40, .self_pointer_to = 0x108

static const struct context_layout after_makecontext = {CONTEXT_UNSTARTED, 0, UCONTEXT_FIELDS};
static const struct context_layout after_getcontext = {CONTEXT_JUMPED, -8, UCONTEXT_FIELDS};
static const struct context_layout after_setjmp = {
    .kind = CONTEXT_JUMPED,
    .slot_from_handle = -8,
    .handle_mangled = true,
    .pc = MANGLED(8),
    .saved = {[X86_64_RBX] = RECORD(-0x30),
              [X86_64_RBP] = MANGLED(-0x28),
              [X86_64_R12] = RECORD(-0x20),
              [X86_64_R13] = RECORD(-0x18),
              [X86_64_R14] = RECORD(-0x10),
              [X86_64_R15] = RECORD(-0x08)},
};

static const struct known_switch switches[] = {
    // glibc's swapcontext
    {CODE_PATTERN("\x48\x89\x9f\x80\x00\x00\x00\x48\x89\x6f\x78"), FAMILY_UCONTEXT},
    // jump_fcontext and ontop_fcontext, with either size of frame
    {CODE_PATTERN("\x48\x8d\x64\x24\xc8\x0f\xae\x1c\x24"), FAMILY_FCONTEXT},
    {CODE_PATTERN("\x48\x8d\x64\x24\xc0\x0f\xae\x1c\x24"), FAMILY_FCONTEXT},
    {CODE_PATTERN("\x49\x89\xd0\x48\x8d\x64\x24\xc8"), FAMILY_FCONTEXT},
    {CODE_PATTERN("\x49\x89\xd0\x48\x8d\x64\x24\xc0"), FAMILY_FCONTEXT},
    // libcoro's coro_transfer, and Ruby's coroutine_transfer before and since 3.3
    {CODE_PATTERN("\x55\x53\x41\x54\x41\x55\x41\x56\x41\x57\x48\x89\x27"), FAMILY_ON_STACK},
    {CODE_PATTERN("\x48\x83\xec\x30\x48\x89\x6c\x24\x28"), FAMILY_ON_STACK},
    {{0}},
};

static const struct known_jump jumps[] = {
    {"longjmp", FAMILY_SETJMP, &after_setjmp},
    {"_longjmp", FAMILY_SETJMP, &after_setjmp},
    {"siglongjmp", FAMILY_SETJMP, &after_setjmp},
    {"__longjmp_chk", FAMILY_SETJMP, &after_setjmp},
    {"setcontext", FAMILY_UCONTEXT, &after_getcontext,
     CODE_PATTERN("\x57\x48\x8d\xb7\x28\x01\x00\x00")},
    {0},
};

static const struct known_entry entries[] = {
    // glibc's __start_context
    {CODE_PATTERN("\x48\x89\xdc\x48\x8b\x3c\x24"), FAMILY_UCONTEXT,
     .unstarted = &after_makecontext},
    // `finish` in make_fcontext, and the trampoline before it
    {CODE_PATTERN("\x48\x31\xff\xe8"), FAMILY_FCONTEXT},
    {CODE_PATTERN("\x55\xff\xe3\x48\x31\xff\xe8"), FAMILY_FCONTEXT},
    {{0}},
};

/* make_fcontext's: push %rbp; jmp *%rbx. */
static const struct known_trampoline trampolines[] = {
    {CODE_PATTERN("\x55\xff\xe3\x48\x31\xff\xe8"), 0, X86_64_RBP},
    {CODE_PATTERN("\xff\xe3\x48\x31\xff\xe8"), 8, X86_64_RBP},
    {{0}},
};

/* Whether three bytes are a mov to rsp, other than an epilogue's from rbp. */
static bool loads_sp(const uint8_t *code)
{
    if (code[1] == 0x8b)
        return (code[0] & 0xfe) == 0x48 && (code[2] & 0x38) == 0x20;
    bool from_rbp = code[0] == 0x48 && code[2] == 0xec;
    return code[1] == 0x89 && (code[0] & 0xfb) == 0x48 && (code[2] & 0xc7) == 0xc4 && !from_rbp;
}

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* The same for 16 places at once, less exactly. */
static bool may_load_sp(const uint8_t *code)
{
    byte_vector rex, opcode, modrm;
    memcpy(&rex, code, sizeof(rex));
    memcpy(&opcode, code + 1, sizeof(opcode));
    memcpy(&modrm, code + 2, sizeof(modrm));
    byte_vector hits =
        (byte_vector)(((opcode == 0x8b) & ((modrm & 0x38) == 0x20) & ((rex & 0xfe) == 0x48)) |
                      ((opcode == 0x89) & ((modrm & 0xc7) == 0xc4) & ((rex & 0xfb) == 0x48)));
    uint64_t halves[2];
    memcpy(halves, &hits, sizeof(halves));
    return halves[0] | halves[1];
}

/* Whether the instruction at `load` belongs to a switch routine, wherever that starts. */
static bool is_in_switch(struct span code, size_t load)
{
    enum { FARTHEST_START = 256, NEAREST_START = 10, LONGEST_RESTORE = 64 };
    // The load of r15, or a store of it to a record, rules out most code that resets sp.
    const uint8_t *near = code.bytes + load - MIN(load, LONGEST_RESTORE);
    size_t size = MIN(code.size - (size_t)(near - code.bytes), 2 * LONGEST_RESTORE);
    if (!memmem(near, size, "\x41\x5f", 2) && !memmem(near, size, "\x4c\x8b", 2))
        return false;

    struct switch_routine routine;
    for (size_t back = NEAREST_START; back <= MIN(load, FARTHEST_START); back++) {
        size_t start = load - back;
        struct span rest = {code.start + start, code.size - start, code.bytes + start};
        if (x86_64_decode_switch(rest, &routine))
            return true;
    }
    return false;
}

static bool contains_switch(struct span code)
{
    const size_t step = sizeof(byte_vector);
    for (size_t block = 0; block < code.size; block += step) {
        if (block + step + 2 <= code.size && !may_load_sp(code.bytes + block))
            continue;
        for (size_t at = block; at < block + step && at + 3 <= code.size; at++)
            if (loads_sp(code.bytes + at) && is_in_switch(code, at))
                return true;
    }
    return false;
}

static struct jump relative(struct span code, enum call_kind kind, size_t at, size_t size)
{
    int32_t distance = 0;
    if (size == 1)
        distance = code.bytes[at] - (code.bytes[at] & 0x80 ? 0x100 : 0);
    else
        memcpy(&distance, code.bytes + at, sizeof(distance));
    return (struct jump){{kind, code.start + at + size + (uint64_t)(int64_t)distance}, at};
}

static struct jump next_jump(struct span code, size_t offset)
{
    for (size_t at = offset; at + 2 <= code.size; at++) {
        unsigned first = code.bytes[at], second = code.bytes[at + 1];
        size_t left = code.size - at;
        if (first == 0xe8 && left >= 5) {
            struct jump call = relative(code, CALL_DIRECT, at + 1, 4);
            call.is_call = true;
            return call;
        }
        if (first == 0xe9 && left >= 5)
            return relative(code, CALL_DIRECT, at + 1, 4);
        if (first == 0x0f && (second & 0xf0) == 0x80 && left >= 6)
            return relative(code, CALL_DIRECT, at + 2, 4);
        if (first == 0xeb)
            return relative(code, CALL_DIRECT, at + 1, 1);
        if (first == 0xff && second == 0x25 && left >= 6)
            return relative(code, CALL_THROUGH_SLOT, at + 2, 4);
    }
    return (struct jump){{CALL_NONE, 0}, code.size};
}

const struct switch_machine switch_machine_x86_64 = {
    .switches = switches,
    .jumps = jumps,
    .entries = entries,
    .trampolines = trampolines,
    .landing_pads = {CODE_PATTERN("\xf3\x0f\x1e\xfa")},
    .system_call = CODE_PATTERN("\x0f\x05"),
    .after_clone = 40,
    .decode_switch = x86_64_decode_switch,
    .contains_switch = contains_switch,
    .next_jump = next_jump,
    .mangle_rotation = 17,
};
