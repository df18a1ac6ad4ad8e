#include "runtimes/dotnet/machine/abi.h"

#define UNWIND_VERSION 1
#define UNWIND_FLAG_CHAINED 4
#define WORD 8
#define MAX_FRAME_SIZE (256 * MIB)
#define MAX_EPILOGUE 32

enum unwind_operation {
    PUSH = 0,
    ALLOCATE_LARGE = 1,
    ALLOCATE_SMALL = 2,
    SET_FRAME_POINTER = 3,
    SAVE = 4,
    SAVE_FAR = 5,
    SAVE_VECTOR = 8,
    SAVE_VECTOR_FAR = 9,
    SET_FRAME_POINTER_LARGE = 11,
};

struct unwind_header {
    uint8_t version_and_flags;
    uint8_t prologue_size;
    uint8_t slot_count;
    uint8_t frame_register_and_offset;
};

/* From the numbers that instructions use to DWARF's. */
static const uint8_t dwarf_register[16] = {
    X86_64_RAX, X86_64_RCX, X86_64_RDX, X86_64_RBX, X86_64_RSP, X86_64_RBP, X86_64_RSI, X86_64_RDI,
    X86_64_R8,  X86_64_R9,  X86_64_R10, X86_64_R11, X86_64_R12, X86_64_R13, X86_64_R14, X86_64_R15,
};

/* A frame while its prologue is undone. Offsets are from sp as the prologue left it. */
struct undoing {
    uint64_t size;
    bool has_frame_pointer;
    uint64_t frame_pointer;
    uint32_t saved;
    uint64_t saved_at[MAX_REGISTERS];
};

static void note_saved(struct undoing *frame, unsigned machine_register, uint64_t offset)
{
    unsigned number = dwarf_register[machine_register];
    frame->saved |= 1U << number;
    frame->saved_at[number] = offset;
}

static void note_pop(struct undoing *frame, unsigned machine_register)
{
    note_saved(frame, machine_register, frame->size);
    frame->size += WORD;
}

/* How many more slots hold an operation's operand, or -1 if managed code never has it. */
static int operand_slots(unsigned operation, unsigned info)
{
    switch (operation) {
    case PUSH:
    case ALLOCATE_SMALL:
    case SET_FRAME_POINTER:
        return 0;
    case ALLOCATE_LARGE:
        return info ? 2 : 1;
    case SAVE:
    case SAVE_VECTOR:
        return 1;
    case SAVE_FAR:
    case SAVE_VECTOR_FAR:
    case SET_FRAME_POINTER_LARGE:
        return 2;
    default:
        return -1;
    }
}

static void undo(struct undoing *frame, const struct unwind_header *header, unsigned operation,
                 unsigned info, uint64_t operand)
{
    switch (operation) {
    case PUSH:
        note_pop(frame, info);
        break;
    case ALLOCATE_SMALL:
        frame->size += (info + 1) * WORD;
        break;
    case ALLOCATE_LARGE:
        frame->size += info ? operand : operand * WORD;
        break;
    case SAVE:
    case SAVE_FAR:
        note_saved(frame, info, frame->size + (operation == SAVE ? operand * WORD : operand));
        break;
    case SET_FRAME_POINTER:
    case SET_FRAME_POINTER_LARGE:
        if (operation == SET_FRAME_POINTER)
            operand = header->frame_register_and_offset >> 4;
        frame->has_frame_pointer = true;
        frame->frame_pointer = frame->size + operand * 16;
        break;
    default:
        break;
    }
}

/* The operations are listed last first, each with the offset at which it has taken effect. */
static bool undo_prologue(struct memory *memory, const struct clr_code *code, uint64_t address,
                          struct undoing *frame)
{
    struct unwind_header header;
    uint16_t slots[UINT8_MAX + 2] = {0};
    if (!memory_read(memory, code->unwind_info, &header, sizeof(header)) ||
        (header.version_and_flags & 7) != UNWIND_VERSION ||
        header.version_and_flags >> 3 & UNWIND_FLAG_CHAINED ||
        !memory_read(memory, code->unwind_info + sizeof(header), slots,
                     header.slot_count * sizeof(*slots)))
        return false;

    *frame = (struct undoing){0};
    for (unsigned i = 0; i < header.slot_count; i++) {
        unsigned done_at = slots[i] & 0xff, operation = slots[i] >> 8 & 0xf, info = slots[i] >> 12;
        int more = operand_slots(operation, info);
        if (more < 0)
            return false;
        uint64_t operand = slots[i + 1] | (more == 2 ? (uint64_t)slots[i + 2] << 16 : 0);
        if (done_at <= address - code->start)
            undo(frame, &header, operation, info, operand);
        i += more;
    }
    return frame->size <= MAX_FRAME_SIZE && frame->frame_pointer <= MAX_FRAME_SIZE;
}

/* Whether the instruction returns, or is a tail call. */
static bool leaves_method(const uint8_t *bytes, uint64_t address, const struct clr_code *code)
{
    if (bytes[0] == 0xc3 || (bytes[0] == 0xff && bytes[1] == 0x25))
        return true;
    /* A needless REX.W tells an indirect tail call from a switch. */
    if ((bytes[0] & 0xf8) == 0x48 && bytes[1] == 0xff && (bytes[2] & 0x38) == 0x20)
        return true;
    if (bytes[0] != 0xe9)
        return false;
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof(distance));
    uint64_t target = address + 5 + distance;
    return target < code->start || target >= code->end;
}

/* Once an epilogue has freed the locals, only pops are left before the method is. */
static bool undo_epilogue(struct memory *memory, const struct clr_code *code, uint64_t address,
                          struct undoing *frame)
{
    uint8_t bytes[MAX_EPILOGUE + 8] = {0};
    size_t size = memory->read(memory, address, bytes, MAX_EPILOGUE), at = 0;
    *frame = (struct undoing){0};
    while (at < size) {
        bool extended = bytes[at] == 0x41;
        if ((bytes[at + extended] & 0xf8) != 0x58)
            break;
        note_pop(frame, (bytes[at + extended] & 7) + 8 * extended);
        at += 1 + extended;
    }
    return leaves_method(bytes + at, address + at, code);
}

static struct unwind_rule to_rule(const struct undoing *frame, struct arena *arena)
{
    int64_t cfa = (int64_t)frame->size + WORD;
    struct saved_register *saved =
        arena_alloc(arena, (__builtin_popcount(frame->saved) + 1) * sizeof(*saved));
    struct unwind_rule rule = {
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, X86_64_RSP, cfa},
        .return_address = {LOCATION_AT_CFA, .offset = -WORD},
        .saved = saved,
    };
    /* The frame pointer is declared only where sp moves in the body. */
    if (frame->has_frame_pointer)
        rule.cfa = (struct location){LOCATION_REGISTER_PLUS, X86_64_RBP,
                                     cfa - (int64_t)frame->frame_pointer};
    for (unsigned number = 0; number < MAX_REGISTERS; number++) {
        struct location location = {LOCATION_AT_CFA,
                                    .offset = (int64_t)frame->saved_at[number] - cfa};
        if (frame->saved >> number & 1 && number != X86_64_RSP)
            saved[rule.saved_count++] = (struct saved_register){number, location};
    }
    return rule;
}

static bool unwind_rule(struct memory *memory, const struct clr_code *code, uint64_t address,
                        bool interrupted, struct arena *arena, struct unwind_rule *rule)
{
    struct undoing frame = {0};
    /* A stub jumps on without a frame, so the frame pointer would skip its caller. */
    if (code->kind == CLR_STUB && interrupted) {
        *rule = to_rule(&frame, arena);
        rule->via = VIA_INFERRED;
        return true;
    }
    if (code->kind != CLR_METHOD)
        return false;
    if (!(interrupted && undo_epilogue(memory, code, address, &frame)) &&
        !undo_prologue(memory, code, address, &frame))
        return false;
    *rule = to_rule(&frame, arena);
    return true;
}

const struct clr_abi clr_abi_x86_64 = {unwind_rule};
