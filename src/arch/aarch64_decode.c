/* Capstone 4 lacks the atomics and the pointer authentication of Armv8.1 and later. */
#include "arch/aarch64.h"

#include <string.h>

#define ZERO_OR_SP 31
#define WORD 8

uint32_t aarch64_word_at(struct span code, uint64_t address)
{
    uint32_t word = 0;
    uint64_t offset = address - code.start;
    if (address % sizeof(word) == 0 && offset < code.size && code.size - offset >= sizeof(word))
        memcpy(&word, code.bytes + offset, sizeof(word));
    return word;
}

static unsigned field(uint32_t word, unsigned lowest, unsigned width)
{
    return word >> lowest & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
    int64_t sign = INT64_C(1) << (width - 1);
    return (field(word, lowest, width) ^ sign) - sign;
}

/* In most places the last number means zero. */
static unsigned data_register(uint32_t word, unsigned lowest)
{
    return field(word, lowest, 5) == ZERO_OR_SP ? NO_REGISTER : field(word, lowest, 5);
}

static void note_write(struct instruction *instruction, unsigned number)
{
    if (number == AARCH64_SP)
        instruction->effect = EFFECT_SP_UNKNOWN;
    else if (number != NO_REGISTER)
        instruction->clobbered |= 1U << number;
}

static void set_sum(struct instruction *instruction, unsigned to, unsigned from, int64_t amount)
{
    note_write(instruction, to);
    instruction->amount = (int32_t)amount;
    if (to == AARCH64_SP && from == AARCH64_SP)
        instruction->effect = EFFECT_SP_ADD;
    else if (to == AARCH64_SP && from == AARCH64_FP)
        instruction->effect = EFFECT_SP_FROM_FP;
    else if (to == AARCH64_FP && from == AARCH64_SP)
        instruction->effect = EFFECT_FP_FROM_SP;
}

static void decode_flow(uint32_t word, uint64_t address, struct instruction *instruction)
{
    static const struct {
        uint32_t mask, bits;
        enum flow flow;
        unsigned lowest, width; /* of the offset to the target */
    } forms[] = {
        {0xfc000000, 0x94000000, FLOW_CALL, 0, 26},   // bl
        {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},   // b
        {0xff000000, 0x54000000, FLOW_BRANCH, 5, 19}, // b.cond
        {0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19}, // cbz, cbnz
        {0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14}, // tbz, tbnz
        {0xfefff000, 0xd63f0000, FLOW_CALL},          // blr, also with authentication
        {0xfefff000, 0xd61f0000, FLOW_JUMP_INDIRECT}, // br
        {0xfffff000, 0xd65f0000, FLOW_RETURN},        // ret
        {0xff80001f, 0xd4000000, FLOW_TRAP},          // brk, hlt
    };
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        if ((word & forms[i].mask) != forms[i].bits)
            continue;
        instruction->flow = forms[i].flow;
        if (forms[i].width)
            instruction->target =
                address +
                (uint64_t)signed_field(word, forms[i].lowest, forms[i].width) * AARCH64_INSTRUCTION;
    }
    if (instruction->flow == FLOW_CALL)
        note_write(instruction, AARCH64_LR);
    else if ((word & 0xfff00000) == 0xd5300000) // mrs
        note_write(instruction, data_register(word, 0));
    else if ((word & 0xffe0001f) == 0xd4000001) // svc
        note_write(instruction, AARCH64_X0);
}

static void decode_immediate(uint32_t word, uint64_t address, struct instruction *instruction)
{
    enum { ADR, ADRP_TOO, ADD, LOGICAL = 4, MOVE_WIDE };
    unsigned group = field(word, 23, 3), to = data_register(word, 0);
    bool is_wide = field(word, 31, 1);
    if (group == ADR || group == ADRP_TOO) {
        int64_t distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);
        uint64_t place =
            is_wide ? align_down(address, INSTRUCTION_PAGE) + (uint64_t)distance * INSTRUCTION_PAGE
                    : address + (uint64_t)distance;
        instruction->referenced = is_wide ? 0 : place;
        if (to != NO_REGISTER)
            instruction->move = (struct move){MOVE_VALUE, to, NO_REGISTER, (int64_t)place};
    } else if (group == ADD && is_wide && !field(word, 29, 1)) {
        int64_t size = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        instruction->move = (struct move){MOVE_VALUE, field(word, 0, 5), field(word, 5, 5),
                                          field(word, 30, 1) ? -size : size};
        set_sum(instruction, instruction->move.reg, instruction->move.base,
                instruction->move.amount);
        return;
    } else if ((word & 0xffff8000) == 0x12000000 && to == field(word, 5, 5)) { // and, with low bits
        instruction->small = (struct small_move){
            SMALL_AND, .reg = to, .value = (int32_t)((2U << field(word, 10, 5)) - 1)};
    } else if (group == LOGICAL && field(word, 29, 2) != 3) {
        to = field(word, 0, 5);
    } else if ((word & 0x7fe00000) == 0x52800000 && to != NO_REGISTER) { // movz
        instruction->small =
            (struct small_move){SMALL_VALUE, .reg = to, .value = (int32_t)field(word, 5, 16)};
    }
    note_write(instruction, to);
}

/* A large frame's size is first put into a register. */
static void decode_registers(uint32_t word, uint32_t before, struct instruction *instruction)
{
    unsigned to = data_register(word, 0), from = data_register(word, 16);
    bool is_extended_sum = (word & 0x3fe00000) == 0x0b200000;
    if ((word & 0xffe0ffe0) == 0xaa0003e0 && to != NO_REGISTER && from != NO_REGISTER) // mov
        instruction->move = (struct move){MOVE_VALUE, to, from};
    if ((word & 0x7fffffe0) == 0x2a1f03e0 && to != NO_REGISTER) // mov of zero
        instruction->small = (struct small_move){SMALL_VALUE, .reg = to};
    if ((word & 0xbfe0ffff) == 0x8b2063ff && (before & 0xffe0001f) == (0xd2800000 | from))
        set_sum(instruction, AARCH64_SP, AARCH64_SP,
                (field(word, 30, 1) ? -1 : 1) * (int64_t)field(before, 5, 16));
    else if ((word & 0x1fe00000) != 0x1a400000) // ccmp has flags in that place
        note_write(instruction, is_extended_sum ? field(word, 0, 5) : to);
}

struct access {
    bool is_load, is_vector, is_pair;
    unsigned size; /* of each register's part, in bytes */
    int64_t offset;
    enum { KEEPS_BASE, MOVES_BASE_AFTER, MOVES_BASE_BEFORE = 3 } indexing;
    bool has_index; /* a register, so the place is not known */
};

static void describe_access(uint32_t word, struct access access, struct instruction *instruction)
{
    unsigned base = field(word, 5, 5), reg = data_register(word, 0);
    unsigned second = access.is_pair ? data_register(word, 10) : NO_REGISTER;
    int64_t offset = access.indexing == MOVES_BASE_AFTER ? 0 : access.offset;
    if (access.indexing == MOVES_BASE_AFTER || access.indexing == MOVES_BASE_BEFORE)
        set_sum(instruction, base, base, access.offset);
    if (access.is_load && !access.is_vector) {
        note_write(instruction, reg);
        note_write(instruction, second);
    }
    if (access.has_index)
        return;
    // Beside a zero, the second is all that moves.
    struct move move = {
        access.is_load ? MOVE_LOAD : MOVE_STORE, reg, base, offset, second != NO_REGISTER, second};
    if (reg == NO_REGISTER && move.has_second)
        move = (struct move){move.kind, second, base, offset + access.size};
    if (access.is_vector || access.size != WORD || move.reg == NO_REGISTER)
        move = (struct move){MOVE_OTHER, NO_REGISTER, base, offset};
    instruction->move = move;
    if (!access.is_vector && access.size <= 2)
        instruction->small = (struct small_move){access.is_load ? SMALL_READ : SMALL_STORE,
                                                 access.size, base, (int32_t)offset, reg};
}

static void decode_pair(uint32_t word, struct instruction *instruction)
{
    struct access access = {field(word, 22, 1), field(word, 26, 1), .is_pair = true,
                            .indexing = field(word, 23, 1) ? field(word, 23, 2) : KEEPS_BASE};
    access.size = 4U << (access.is_vector ? field(word, 30, 2) : field(word, 31, 1));
    access.offset = signed_field(word, 15, 7) * access.size;
    describe_access(word, access, instruction);
}

static void decode_single(uint32_t word, struct instruction *instruction)
{
    unsigned operation = field(word, 22, 2);
    struct access access = {.is_vector = field(word, 26, 1), .size = 1U << field(word, 30, 2)};
    if (!access.is_vector && access.size == WORD && operation == 2) // prfm
        return;
    access.is_load = access.is_vector ? operation & 1 : operation;
    access.size = access.is_vector && operation >= 2 ? 16 : access.size;
    if (field(word, 24, 1)) {
        access.offset = (int64_t)field(word, 10, 12) * access.size;
    } else if (field(word, 21, 1)) {
        access.has_index = true;
    } else {
        access.offset = signed_field(word, 12, 9);
        access.indexing = field(word, 10, 1) ? field(word, 10, 2) : KEEPS_BASE;
    }
    describe_access(word, access, instruction);
}

static void set_atomic(uint32_t word, enum move_kind kind, struct instruction *instruction)
{
    instruction->move = (struct move){kind, NO_REGISTER, field(word, 5, 5)};
}

/* A loop of exclusive accesses counts at its load, and compares if its next step does. */
static void decode_ordered(uint32_t word, uint32_t after, struct instruction *instruction)
{
    bool is_load = field(word, 22, 1), is_exclusive = !field(word, 23, 1);
    if (!is_exclusive && !field(word, 21, 1)) { // ldar, stlr
        describe_access(word, (struct access){is_load, .size = 1U << field(word, 30, 2)},
                        instruction);
    } else if (is_exclusive && is_load) {
        bool compares = (after & 0x6000001f) == 0x6000001f || (after & 0x7e000000) == 0x34000000;
        set_atomic(word, compares ? MOVE_COMPARE : MOVE_ATOMIC, instruction);
        note_write(instruction, data_register(word, 0));
    } else {
        if (!is_exclusive) // cas
            set_atomic(word, MOVE_COMPARE, instruction);
        note_write(instruction, data_register(word, 16));
    }
}

static void decode_memory(uint32_t word, uint32_t after, uint64_t address,
                          struct instruction *instruction)
{
    if ((word & 0x3f000000) == 0x08000000) {
        decode_ordered(word, after, instruction);
    } else if ((word & 0x3b000000) == 0x18000000) { // from beside the code
        instruction->referenced =
            address + (uint64_t)signed_field(word, 5, 19) * AARCH64_INSTRUCTION;
        if (!field(word, 26, 1) && field(word, 30, 2) != 3)
            note_write(instruction, data_register(word, 0));
    } else if ((word & 0x3a000000) == 0x28000000) {
        decode_pair(word, instruction);
    } else if ((word & 0x3ffffc00) == 0x38bfc000) { // ldapr
        describe_access(word, (struct access){true, .size = 1U << field(word, 30, 2)}, instruction);
    } else if ((word & 0x3f200c00) == 0x38200000) { // ldadd, swp and their like
        set_atomic(word, MOVE_ATOMIC, instruction);
        note_write(instruction, data_register(word, 0));
    } else if ((word & 0x3a000000) == 0x38000000) {
        decode_single(word, instruction);
    } else if ((word & 0xbe800000) == 0x0c800000) { // vectors, which move their base
        note_write(instruction, field(word, 5, 5));
    }
}

/* Conversions to an integer, and moves out of a vector. */
static bool leaves_vector_unit(uint32_t word)
{
    unsigned conversion = field(word, 16, 3);
    return ((word & 0x5f20fc00) == 0x1e200000 && conversion != 2 && conversion != 3 &&
            conversion != 7) ||
           (word & 0xbfe0ec00) == 0x0e002c00;
}

bool aarch64_decode(struct span code, uint64_t address, struct instruction *instruction)
{
    uint32_t word = aarch64_word_at(code, address);
    *instruction = (struct instruction){.length = AARCH64_INSTRUCTION};
    if ((word & 0x1c000000) == 0x14000000)
        decode_flow(word, address, instruction);
    else if ((word & 0x1c000000) == 0x10000000)
        decode_immediate(word, address, instruction);
    else if ((word & 0x0e000000) == 0x0a000000)
        decode_registers(word, aarch64_word_at(code, address - AARCH64_INSTRUCTION), instruction);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(word, aarch64_word_at(code, address + AARCH64_INSTRUCTION), address,
                      instruction);
    else if ((word & 0xffa0f800) == 0x04205000) // addvl, addpl
        note_write(instruction, field(word, 0, 5));
    else if (leaves_vector_unit(word))
        note_write(instruction, data_register(word, 0));
    // Go pads its functions with zeros, and the JVM's stubs hold data.
    instruction->flow = word >> 16 ? instruction->flow : FLOW_TRAP;
    return address % sizeof(word) == 0 && address - code.start < code.size &&
           code.size - (address - code.start) >= sizeof(word);
}
