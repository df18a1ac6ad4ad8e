/* Capstone is loaded on first use: relocating its tables takes longer than a small dump does. */
#include "arch/x86_64.h"

#include "base/alloc.h"
#include "base/shared_library.h"

#include <capstone.h>

#define WORD 8
#define QUOTED(number) #number
#define CAPSTONE_LIBRARY(major) "libcapstone.so." QUOTED(major)

static struct {
    bool tried;
    char *failure;
    csh handle;
    cs_insn *decoded; /* NULL if there is no decoder */
    __typeof__(cs_disasm_iter) *disassemble;
    __typeof__(cs_regs_access) *registers_accessed;
} capstone;

static void load_capstone(void)
{
    capstone.tried = true;
    const char *why;
    void *library = shared_library_open(CAPSTONE_LIBRARY(CS_API_MAJOR), &why);
    __typeof__(cs_open) *open_handle = BUNDLED_FUNCTION(library, cs_open);
    __typeof__(cs_option) *set_option = BUNDLED_FUNCTION(library, cs_option);
    __typeof__(cs_malloc) *new_instruction = BUNDLED_FUNCTION(library, cs_malloc);
    capstone.disassemble = BUNDLED_FUNCTION(library, cs_disasm_iter);
    capstone.registers_accessed = BUNDLED_FUNCTION(library, cs_regs_access);
    if (open_handle && set_option && new_instruction && capstone.disassemble &&
        capstone.registers_accessed &&
        open_handle(CS_ARCH_X86, CS_MODE_64, &capstone.handle) == CS_ERR_OK &&
        set_option(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
        capstone.decoded = new_instruction(capstone.handle);
    else
        capstone.failure = xstrdup(library ? "this one cannot decode x86-64" : why);
}

const char *decoder_failure(void)
{
    return capstone.failure;
}

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
    return operand->type == X86_OP_REG && operand->reg == name;
}

static bool is_based_on(const cs_x86_op *operand, x86_reg name)
{
    return operand->type == X86_OP_MEM && operand->mem.base == name &&
           operand->mem.index == X86_REG_INVALID;
}

static bool in_group(const cs_insn *decoded, uint8_t group)
{
    for (unsigned i = 0; i < decoded->detail->groups_count; i++)
        if (decoded->detail->groups[i] == group)
            return true;
    return false;
}

static uint64_t referenced_data(const cs_insn *decoded)
{
    const cs_x86 *detail = &decoded->detail->x86;
    for (unsigned i = 0; i < detail->op_count; i++)
        if (is_based_on(&detail->operands[i], X86_REG_RIP))
            return decoded->address + decoded->size + (uint64_t)detail->operands[i].mem.disp;
    return 0;
}

static void describe_jump(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operand = &decoded->detail->x86.operands[0];
    if (operand->type == X86_OP_IMM) {
        instruction->flow = decoded->id == X86_INS_JMP ? FLOW_JUMP : FLOW_BRANCH;
        instruction->target = (uint64_t)operand->imm;
    } else if (is_based_on(operand, X86_REG_RIP)) {
        instruction->flow = FLOW_JUMP_SLOT;
        instruction->target = instruction->referenced;
    } else {
        instruction->flow = FLOW_JUMP_INDIRECT;
    }
}

static void describe_flow(const cs_insn *decoded, struct instruction *instruction)
{
    unsigned id = decoded->id;
    const cs_x86_op *operand = &decoded->detail->x86.operands[0];
    if (id == X86_INS_CALL && operand->type == X86_OP_IMM)
        instruction->target = (uint64_t)operand->imm;
    if (id == X86_INS_CALL)
        instruction->flow = FLOW_CALL;
    else if (id == X86_INS_RET)
        instruction->flow = FLOW_RETURN;
    else if (id == X86_INS_HLT || id == X86_INS_UD2 || id == X86_INS_INT3)
        instruction->flow = FLOW_TRAP;
    else if (in_group(decoded, CS_GRP_JUMP))
        describe_jump(decoded, instruction);
}

/* For `to = from + amount`. */
static void describe_move(const cs_x86_op *to, x86_reg from, int64_t amount,
                          struct instruction *instruction)
{
    instruction->amount = (int32_t)amount;
    if (is_register(to, X86_REG_RSP) && from == X86_REG_RSP)
        instruction->effect = EFFECT_SP_ADD;
    else if (is_register(to, X86_REG_RSP) && from == X86_REG_RBP)
        instruction->effect = EFFECT_SP_FROM_FP;
    else if (is_register(to, X86_REG_RBP) && from == X86_REG_RSP)
        instruction->effect = EFFECT_FP_FROM_SP;
}

/* The DWARF number of a whole general register. */
static unsigned word_register(unsigned name)
{
    static const uint16_t names[] = {X86_REG_RAX, X86_REG_RDX, X86_REG_RCX, X86_REG_RBX,
                                     X86_REG_RSI, X86_REG_RDI, X86_REG_RBP, X86_REG_RSP};
    for (unsigned number = 0; number < ARRAY_SIZE(names); number++)
        if (names[number] == name)
            return number;
    return name >= X86_REG_R8 && name <= X86_REG_R15 ? 8 + name - X86_REG_R8 : NO_REGISTER;
}

/* `name` may be X86_REG_INVALID, for what is no register. */
static void describe_push_or_pop(bool is_push, unsigned name, struct instruction *instruction)
{
    unsigned reg = name == X86_REG_RSP ? NO_REGISTER : word_register(name);
    instruction->effect = EFFECT_SP_ADD;
    instruction->amount = is_push ? -WORD : WORD;
    if (reg != NO_REGISTER)
        instruction->move =
            (struct move){is_push ? MOVE_STORE : MOVE_LOAD, reg, X86_64_RSP, is_push ? -WORD : 0};
}

static void describe_effect(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *first = &decoded->detail->x86.operands[0], *second = first + 1;
    switch (decoded->id) {
    case X86_INS_PUSH:
    case X86_INS_POP:
        describe_push_or_pop(decoded->id == X86_INS_PUSH,
                             first->type == X86_OP_REG ? first->reg : X86_REG_INVALID, instruction);
        break;
    case X86_INS_PUSHFQ:
    case X86_INS_POPFQ:
        describe_push_or_pop(decoded->id == X86_INS_PUSHFQ, X86_REG_INVALID, instruction);
        break;
    case X86_INS_LEAVE:
        instruction->effect = EFFECT_SP_FROM_FP;
        instruction->amount = WORD;
        instruction->move = (struct move){MOVE_LOAD, X86_64_RBP, X86_64_RBP};
        break;
    case X86_INS_ADD:
    case X86_INS_SUB:
        if (is_register(first, X86_REG_RSP) && second->type == X86_OP_IMM)
            describe_move(first, X86_REG_RSP,
                          decoded->id == X86_INS_ADD ? second->imm : -second->imm, instruction);
        break;
    case X86_INS_MOV:
        if (second->type == X86_OP_REG)
            describe_move(first, second->reg, 0, instruction);
        break;
    case X86_INS_LEA:
        if (second->mem.index == X86_REG_INVALID)
            describe_move(first, second->mem.base, second->mem.disp, instruction);
        break;
    default:
        break;
    }
}

/* word_register for a 32-bit half, which compilers write to make small numbers. */
static unsigned general_register(x86_reg name)
{
    static const x86_reg halves[] = {X86_REG_EAX, X86_REG_EDX, X86_REG_ECX, X86_REG_EBX,
                                     X86_REG_ESI, X86_REG_EDI, X86_REG_EBP, X86_REG_ESP};
    for (unsigned i = 0; i < ARRAY_SIZE(halves); i++)
        if (name == halves[i])
            return i;
    return name >= X86_REG_R8D && name <= X86_REG_R15D ? 8 + name - X86_REG_R8D
                                                       : word_register(name);
}

static struct move move_of(const cs_insn *decoded, uint64_t referenced)
{
    const cs_x86_op *to = &decoded->detail->x86.operands[0], *from = to + 1;
    unsigned id = decoded->id;
    bool is_atomic = decoded->detail->x86.prefix[0] == X86_PREFIX_LOCK ||
                     (id == X86_INS_XCHG && (to->type == X86_OP_MEM || from->type == X86_OP_MEM));
    if (id != X86_INS_MOV && id != X86_INS_LEA && id != X86_INS_ADD && !is_atomic)
        return (struct move){MOVE_NONE};
    const cs_x86_op *reg = to->type == X86_OP_REG ? to : from, *other = reg == to ? from : to;
    struct move move = {MOVE_VALUE, reg->type == X86_OP_REG ? word_register(reg->reg) : NO_REGISTER,
                        NO_REGISTER, (int64_t)referenced};
    if (other->type == X86_OP_MEM && !referenced && other->mem.index == X86_REG_INVALID &&
        word_register(other->mem.base) != NO_REGISTER) {
        move.base = word_register(other->mem.base);
        move.amount = other->mem.disp;
    }
    if (is_atomic)
        return (struct move){id == X86_INS_CMPXCHG ? MOVE_COMPARE : MOVE_ATOMIC, move.reg,
                             move.base, move.amount};
    if (move.reg == NO_REGISTER || (id == X86_INS_ADD) != (other->type == X86_OP_IMM))
        return (struct move){MOVE_NONE};
    if (other->type != X86_OP_MEM)
        return (struct move){MOVE_VALUE, move.reg,
                             id == X86_INS_ADD ? move.reg : word_register(other->reg),
                             id == X86_INS_ADD ? other->imm : 0};
    move.kind = id == X86_INS_LEA ? MOVE_VALUE : reg == to ? MOVE_LOAD : MOVE_STORE;
    return move;
}

/* The same for any low part. */
static unsigned containing_register(x86_reg name)
{
    static const x86_reg parts[] = {X86_REG_AX,  X86_REG_DX,  X86_REG_CX,  X86_REG_BX,
                                    X86_REG_SI,  X86_REG_DI,  X86_REG_BP,  X86_REG_SP,
                                    X86_REG_AL,  X86_REG_DL,  X86_REG_CL,  X86_REG_BL,
                                    X86_REG_SIL, X86_REG_DIL, X86_REG_BPL, X86_REG_SPL};
    for (unsigned i = 0; i < ARRAY_SIZE(parts); i++)
        if (name == parts[i])
            return i % 8;
    return name >= X86_REG_R8W && name <= X86_REG_R15W   ? 8 + name - X86_REG_R8W
           : name >= X86_REG_R8B && name <= X86_REG_R15B ? 8 + name - X86_REG_R8B
                                                         : general_register(name);
}

static struct small_move small_move_of(const cs_insn *decoded)
{
    const cs_x86_op *to = &decoded->detail->x86.operands[0], *from = to + 1;
    const cs_x86_op *memory = to->type == X86_OP_MEM ? to : from, *other = memory == to ? from : to;
    bool is_move = decoded->id == X86_INS_MOV;
    if (decoded->detail->x86.op_count != 2)
        return (struct small_move){SMALL_NONE};
    struct small_move move = {.reg = other->type == X86_OP_REG ? containing_register(other->reg)
                                                               : NO_REGISTER,
                              .value = from->type == X86_OP_IMM ? (int32_t)from->imm : 0};
    if (other->type == X86_OP_REG && move.reg == NO_REGISTER)
        return move;
    if (memory->type != X86_OP_MEM) {
        move.kind = is_move && from->type == X86_OP_IMM ? SMALL_VALUE : SMALL_NONE;
    } else if (memory->size <= 2 && memory->mem.index == X86_REG_INVALID &&
               word_register(memory->mem.base) != NO_REGISTER) {
        move.kind = is_move && memory == to ? SMALL_STORE : SMALL_READ;
        move.size = memory->size;
        move.base = word_register(memory->mem.base);
        move.offset = (int32_t)memory->mem.disp;
    }
    return move;
}

static void describe_writes(const cs_insn *decoded, struct instruction *instruction)
{
    cs_regs read, written;
    uint8_t read_count, written_count;
    if (capstone.registers_accessed(capstone.handle, decoded, read, &read_count, written,
                                    &written_count) != CS_ERR_OK)
        return;
    for (unsigned i = 0; i < written_count; i++) {
        unsigned number = written[i] == X86_REG_BH ? X86_64_RBX : containing_register(written[i]);
        if (number == X86_64_RSP && instruction->effect == EFFECT_NONE)
            instruction->effect = EFFECT_SP_UNKNOWN;
        else if (number != X86_64_RSP && number != NO_REGISTER)
            instruction->clobbered |= 1U << number;
    }
}

bool x86_64_decode(struct span code, uint64_t address, struct instruction *instruction)
{
    if (!capstone.tried)
        load_capstone();
    if (!capstone.decoded || address - code.start >= code.size)
        return false;
    const uint8_t *bytes = code.bytes + (address - code.start);
    size_t size = code.size - (address - code.start);
    if (!capstone.disassemble(capstone.handle, &bytes, &size, &address, capstone.decoded))
        return false;

    *instruction = (struct instruction){.length = capstone.decoded->size};
    instruction->referenced = referenced_data(capstone.decoded);
    instruction->move = move_of(capstone.decoded, instruction->referenced);
    instruction->small = small_move_of(capstone.decoded);
    describe_flow(capstone.decoded, instruction);
    if (instruction->flow == FLOW_NEXT) {
        describe_effect(capstone.decoded, instruction);
        describe_writes(capstone.decoded, instruction);
    }
    return true;
}
