/*
 * This is asked of every function that a stack has called, and nearly all are refused within a few
 * instructions, so a full disassembler would be the larger cost.
 */
#include "runtimes/stack_search/machine/x86_64_switch.h"
#include "runtimes/stack_search/machine/symbolic.h"
#include "target/elf_image.h"

#include <string.h>

#define REGISTERS 16
#define NO_BASE 0xff

static const unsigned callee_saved[] = {X86_64_RBX, X86_64_RBP, X86_64_R12,
                                        X86_64_R13, X86_64_R14, X86_64_R15};

struct operation {
    unsigned opcode; /* 0x0fNN for two bytes */
    bool wide;
    unsigned extension; /* the ModRM reg field */
    unsigned reg;
    unsigned rm; /* a register or a base; NO_BASE for any other address */
    bool in_memory;
    bool is_thread_local;
    int64_t displacement;
    int64_t immediate;
};

struct run {
    struct span code;
    size_t at;
    bool has_tested_feature;
    struct symbolic_run *symbols;
};

enum outcome { GO_ON, REFUSED, RETURNED, JUMPED };

/* A signed little-endian number. Past the end, it is 0 and `at` shows it. */
static int64_t take(struct run *run, size_t size)
{
    uint64_t bits = 0;
    if (size > 0 && run->at + size <= run->code.size)
        memcpy(&bits, run->code.bytes + run->at, size);
    run->at += size;
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

static unsigned take_byte(struct run *run)
{
    return (uint8_t)take(run, 1);
}

static unsigned dwarf_number(unsigned encoding, bool extended)
{
    static const uint8_t low[] = {X86_64_RAX, X86_64_RCX, X86_64_RDX, X86_64_RBX,
                                  X86_64_RSP, X86_64_RBP, X86_64_RSI, X86_64_RDI};
    return extended ? X86_64_R8 + (encoding & 7) : low[encoding & 7];
}

static void take_operands(struct run *run, unsigned rex, struct operation *op)
{
    unsigned modrm = take_byte(run), mode = modrm >> 6, base = modrm & 7;
    op->extension = modrm >> 3 & 7;
    op->reg = dwarf_number(modrm >> 3, rex & 4);
    op->in_memory = mode != 3;
    bool indexed = false;
    if (mode != 3 && base == 4) {
        unsigned sib = take_byte(run);
        indexed = (sib >> 3 & 7) != 4 || (rex & 2);
        base = sib & 7;
    }
    bool absolute = mode == 0 && base == 5;
    op->rm = indexed || absolute ? NO_BASE : dwarf_number(base, rex & 1);
    op->displacement = take(run, mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

/* False for an instruction that no switch routine is known to need. */
static bool take_operation(struct run *run, struct operation *op)
{
    unsigned byte = take_byte(run), rex = 0;
    bool thread_local = byte == 0x64;
    if (thread_local || byte == 0x66 || byte == 0xf3 || byte == 0x3e)
        byte = take_byte(run);
    if ((byte & 0xf0) == 0x40) {
        rex = byte;
        byte = take_byte(run);
    }
    unsigned opcode = byte == 0x0f ? 0x0f00 | take_byte(run) : byte;
    *op = (struct operation){.opcode = opcode, .wide = rex & 8};
    op->reg = dwarf_number(opcode, rex & 1);

    switch (opcode) {
    case 0x50 ... 0x5f: // push, pop
    case 0x90:          // nop
    case 0xc3:          // ret
    case 0x0f05:        // syscall
        break;
    case 0x70 ... 0x7f: // jcc
        op->immediate = take(run, 1);
        break;
    case 0x3d:              // cmp
    case 0x0f80 ... 0x0f8f: // jcc
        op->immediate = take(run, 4);
        break;
    case 0xb8 ... 0xbf: // mov
        take(run, op->wide ? 8 : 4);
        break;
    case 0x81: // arithmetic
    case 0x83:
    case 0xc7: // mov
    case 0xf7: // test
        take_operands(run, rex, op);
        op->immediate = take(run, opcode == 0x83 ? 1 : 4);
        break;
    case 0x31:              // xor
    case 0x85:              // test
    case 0x89:              // mov
    case 0x8b:              // mov
    case 0x8d:              // lea
    case 0xd9:              // the x87 control word
    case 0xff:              // jmp, push
    case 0x0f40 ... 0x0f4f: // cmov
    case 0x0f1e:            // endbr64
    case 0x0f1f:            // nop
    case 0x0fae:            // mxcsr
        take_operands(run, rex, op);
        break;
    default:
        return false;
    }
    if (thread_local && op->in_memory)
        op->rm = NO_BASE;
    op->is_thread_local = thread_local;
    return run->at <= run->code.size;
}

static struct symbolic address_of(const struct run *run, const struct operation *op)
{
    return op->rm == NO_BASE ? UNKNOWN_VALUE
                             : symbolic_plus(run->symbols->in[op->rm], op->displacement);
}

static struct symbolic load(struct symbolic address)
{
    bool is_slot = address.origin == X86_64_RSP && address.offset == 0;
    return is_slot ? (struct symbolic){ORIGIN_RETURN_ADDRESS, 0} : UNKNOWN_VALUE;
}

static enum outcome assign(struct run *run, unsigned number, struct symbolic value)
{
    return symbolic_assign(run->symbols, number, value) ? GO_ON : REFUSED;
}

static enum outcome push(struct run *run, struct symbolic value)
{
    run->symbols->in[X86_64_RSP].offset -= 8;
    symbolic_store(run->symbols, run->symbols->in[X86_64_RSP], value);
    return GO_ON;
}

static enum outcome do_arithmetic(struct run *run, const struct operation *op)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    unsigned operation = op->extension;
    if (op->in_memory || operation == CMP)
        return GO_ON;
    if (!op->wide || (operation != ADD && operation != SUB))
        return op->rm == X86_64_RSP ? REFUSED : assign(run, op->rm, UNKNOWN_VALUE);
    run->symbols->in[op->rm].offset += (operation == ADD ? 1 : -1) * op->immediate;
    return GO_ON;
}

static enum outcome execute(struct run *run, const struct operation *op)
{
    enum { JMP = 4, PUSH = 6 };
    bool wide = op->wide, in_memory = op->in_memory;
    struct symbolic address = address_of(run, op), sp = run->symbols->in[X86_64_RSP];
    struct symbolic from_reg = wide ? run->symbols->in[op->reg] : UNKNOWN_VALUE;

    switch (op->opcode) {
    case 0x50 ... 0x57:
        return push(run, run->symbols->in[op->reg]);
    case 0x58 ... 0x5f:
        run->symbols->in[X86_64_RSP].offset += 8;
        return assign(run, op->reg, load(sp));
    case 0x81:
    case 0x83:
        return do_arithmetic(run, op);
    case 0x89:
        if (!in_memory)
            return assign(run, op->rm, from_reg);
        symbolic_store(run->symbols, address, from_reg);
        return GO_ON;
    case 0x8b:
        return assign(run, op->reg, !wide ? UNKNOWN_VALUE : in_memory ? load(address) : address);
    case 0x8d:
        return assign(run, op->reg, wide ? address : UNKNOWN_VALUE);
    case 0x31:
    case 0xc7:
        return in_memory ? GO_ON : assign(run, op->rm, UNKNOWN_VALUE);
    case 0xb8 ... 0xbf:
    case 0x0f40 ... 0x0f4f:
        return assign(run, op->reg, UNKNOWN_VALUE);
    case 0xf7:
        run->has_tested_feature = op->is_thread_local;
        return op->extension == 0 ? GO_ON : REFUSED;
    case 0x74:
    case 0x0f84:
        // glibc jumps over its handling of a shadow stack, which saves nothing that we need.
        run->at += run->has_tested_feature && op->immediate > 0 ? (size_t)op->immediate : 0;
        run->has_tested_feature = false;
        return GO_ON;
    case 0xc3:
        return RETURNED;
    case 0xff:
        if (op->extension == PUSH)
            return push(run, UNKNOWN_VALUE);
        return op->extension == JMP ? JUMPED : REFUSED;
    default: // A branch is an error check, and is not taken.
        return GO_ON;
    }
}

/* By register, and then for the pc: the place in a record that it was loaded from. */
struct loads {
    unsigned record; /* the register that points to it */
    bool is_known[REGISTERS + 1];
    int64_t offset[REGISTERS + 1];
};

static void note_load(struct loads *loads, unsigned to, const struct operation *op)
{
    bool is_from_record = op->in_memory && op->rm == loads->record;
    bool is_copy = !op->in_memory && loads->is_known[op->rm];
    loads->offset[to] = is_copy ? loads->offset[op->rm] : op->displacement;
    loads->is_known[to] = is_from_record || is_copy;
}

/* A routine like longjmp: it loads all that a call preserves from its first argument, and jumps. */
static bool decode_jump(struct span code, struct switch_routine *routine)
{
    enum { PC = REGISTERS, LONGEST_JUMP = 128, JMP = 4 };
    struct run run = {.code = span_slice(code, 0, LONGEST_JUMP)};
    struct loads loads = {.record = X86_64_RDI};
    for (struct operation op; !loads.is_known[PC];) {
        if (!take_operation(&run, &op) || (op.opcode >= 0x50 && op.opcode <= 0x5f) ||
            op.opcode == 0xc3)
            return false;
        if (op.opcode == 0xff && op.extension != JMP)
            return false;
        if (op.opcode == 0xff || (op.opcode == 0x8b && op.wide))
            note_load(&loads, op.opcode == 0xff ? PC : op.reg, &op);
        else if (op.opcode == 0x89 && !op.in_memory && op.wide)
            note_load(&loads, op.rm, &(struct operation){.rm = op.reg});
        if (op.opcode == 0xff && !loads.is_known[PC])
            return false;
    }
    int64_t handle = loads.offset[X86_64_RSP];
    struct context_layout layout = {CONTEXT_JUMPED, -8,
                                    .pc = {PLACE_RECORD, (int32_t)(loads.offset[PC] - handle)}};
    for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
        if (!loads.is_known[callee_saved[i]] || !loads.is_known[X86_64_RSP])
            return false;
        layout.saved[callee_saved[i]] =
            (struct saved_place){PLACE_RECORD, (int32_t)(loads.offset[callee_saved[i]] - handle)};
    }
    *routine = (struct switch_routine){code.start, FAMILY_SETJMP, layout};
    return true;
}

bool x86_64_decode_switch(struct span code, struct switch_routine *routine)
{
    if (decode_jump(code, routine))
        return true;
    struct symbolic_run symbols;
    symbolic_start(&symbols, &arch_x86_64);
    struct run run = {span_slice(code, 0, LONGEST_SWITCH), .symbols = &symbols};
    enum outcome outcome = GO_ON;
    for (routine->step_count = 0; outcome == GO_ON;) {
        struct operation op;
        outcome = symbolic_note_step(&symbols, run.at, routine) && take_operation(&run, &op)
                      ? execute(&run, &op)
                      : REFUSED;
    }
    routine->start = code.start;
    routine->size = run.at;
    routine->calls_on_top = outcome == JUMPED && symbols.in[X86_64_RSP].offset == 0;
    return outcome != REFUSED && symbolic_describe(&symbols, &routine->layout);
}
