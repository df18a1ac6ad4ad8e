/*
 * A switch routine is a straight line of moves. Running it on symbols instead of numbers shows
 * where each register goes. This is asked of every function that a stack has called, and nearly
 * all are refused within a few instructions, so a full disassembler would be the larger cost.
 */
#include "runtimes/stack_search/machine/x86_64_switch.h"
#include "target/elf_image.h"

#include <string.h>

#define REGISTERS 16
#define NO_BASE 0xff

/* What a register held on entry, plus an offset; or one of these. */
enum { ORIGIN_RETURN_ADDRESS = REGISTERS, ORIGIN_UNKNOWN };

struct value {
    unsigned origin;
    int64_t offset;
};

static const struct value unknown = {ORIGIN_UNKNOWN, 0};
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
    struct value in[REGISTERS];
    struct value stored_at[REGISTERS + 1]; /* by origin */
    int64_t handle_from_entry_sp;
    bool has_tested_feature;
    bool switched; /* from then on, in[X86_64_RSP] counts as if the new stack were the old one */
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
    if (thread_local)
        op->rm = NO_BASE;
    op->is_thread_local = thread_local;
    return run->at <= run->code.size;
}

static struct value plus(struct value value, int64_t offset)
{
    return (struct value){value.origin, value.offset + offset};
}

static struct value address_of(const struct run *run, const struct operation *op)
{
    return op->rm == NO_BASE ? unknown : plus(run->in[op->rm], op->displacement);
}

static struct value load(struct value address)
{
    bool is_slot = address.origin == X86_64_RSP && address.offset == 0;
    return is_slot ? (struct value){ORIGIN_RETURN_ADDRESS, 0} : unknown;
}

static void store(struct run *run, struct value address, struct value value)
{
    if (run->switched || value.origin == ORIGIN_UNKNOWN)
        return;
    if (value.origin == X86_64_RSP)
        run->handle_from_entry_sp = value.offset;
    else if (value.offset != 0)
        return;
    run->stored_at[value.origin] = address;
    // Whatever an unknown pointer is, the other stores through it are at known distances.
    if (address.origin == ORIGIN_UNKNOWN)
        run->stored_at[value.origin].origin = ORIGIN_RETURN_ADDRESS;
}

static bool is_stored(const struct run *run, unsigned origin)
{
    return run->stored_at[origin].origin != ORIGIN_UNKNOWN;
}

/* A routine that does not store the old sp hands it to the other side in a register. */
static bool find_handle_in_register(struct run *run)
{
    for (unsigned number = 0; number < REGISTERS; number++) {
        if (number != X86_64_RSP && run->in[number].origin == X86_64_RSP) {
            run->handle_from_entry_sp = run->in[number].offset;
            return true;
        }
    }
    return false;
}

static enum outcome assign(struct run *run, unsigned number, struct value value)
{
    if (number == X86_64_RSP && value.origin != X86_64_RSP) {
        if (run->switched || !(is_stored(run, X86_64_RSP) || find_handle_in_register(run)))
            return REFUSED;
        run->switched = true;
        value = (struct value){X86_64_RSP, run->handle_from_entry_sp};
    }
    run->in[number] = value;
    return GO_ON;
}

static enum outcome push(struct run *run, struct value value)
{
    run->in[X86_64_RSP].offset -= 8;
    store(run, run->in[X86_64_RSP], value);
    return GO_ON;
}

static enum outcome do_arithmetic(struct run *run, const struct operation *op)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    unsigned operation = op->extension;
    if (op->in_memory || operation == CMP)
        return GO_ON;
    if (!op->wide || (operation != ADD && operation != SUB))
        return op->rm == X86_64_RSP ? REFUSED : assign(run, op->rm, unknown);
    run->in[op->rm].offset += (operation == ADD ? 1 : -1) * op->immediate;
    return GO_ON;
}

static enum outcome execute(struct run *run, const struct operation *op)
{
    enum { JMP = 4, PUSH = 6 };
    bool wide = op->wide, in_memory = op->in_memory;
    if (!in_memory && op->rm == NO_BASE)
        return REFUSED;
    struct value address = address_of(run, op), sp = run->in[X86_64_RSP];
    struct value from_reg = wide ? run->in[op->reg] : unknown;

    switch (op->opcode) {
    case 0x50 ... 0x57:
        return push(run, run->in[op->reg]);
    case 0x58 ... 0x5f:
        run->in[X86_64_RSP].offset += 8;
        return assign(run, op->reg, load(sp));
    case 0x81:
    case 0x83:
        return do_arithmetic(run, op);
    case 0x89:
        if (!in_memory)
            return assign(run, op->rm, from_reg);
        store(run, address, from_reg);
        return GO_ON;
    case 0x8b:
        return assign(run, op->reg, !wide ? unknown : in_memory ? load(address) : address);
    case 0x8d:
        return assign(run, op->reg, wide ? address : unknown);
    case 0x31:
    case 0xc7:
        return in_memory ? GO_ON : assign(run, op->rm, unknown);
    case 0xb8 ... 0xbf:
    case 0x0f40 ... 0x0f4f:
        return assign(run, op->reg, unknown);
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
            return push(run, unknown);
        return op->extension == JMP ? JUMPED : REFUSED;
    default: // A branch is an error check, and is not taken.
        return GO_ON;
    }
}

static struct saved_place place_of(const struct run *run, unsigned origin)
{
    struct value at = run->stored_at[origin], handle_at = run->stored_at[X86_64_RSP];
    if (at.origin == X86_64_RSP)
        return (struct saved_place){PLACE_STACK, (int32_t)(at.offset - run->handle_from_entry_sp)};
    if (is_stored(run, origin) && at.origin == handle_at.origin)
        return (struct saved_place){PLACE_RECORD, (int32_t)(at.offset - handle_at.offset)};
    return (struct saved_place){PLACE_NONE};
}

static bool describe(const struct run *run, struct context_layout *layout)
{
    if (!run->switched || llabs(run->handle_from_entry_sp) > 256)
        return false;
    *layout = (struct context_layout){.slot_from_handle = (int32_t)-run->handle_from_entry_sp};
    if (place_of(run, ORIGIN_RETURN_ADDRESS).in == PLACE_RECORD)
        layout->pc = place_of(run, ORIGIN_RETURN_ADDRESS);
    for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
        layout->saved[callee_saved[i]] = place_of(run, callee_saved[i]);
        if (layout->saved[callee_saved[i]].in == PLACE_NONE)
            return false;
    }
    return true;
}

static struct switch_step step_at(const struct run *run, int64_t cfa_from_sp)
{
    struct switch_step step = {(uint16_t)run->at, (int16_t)cfa_from_sp, run->switched};
    for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
        bool as_on_entry = run->in[callee_saved[i]].origin == callee_saved[i];
        if (as_on_entry == run->switched)
            step.foreign |= 1U << callee_saved[i];
    }
    return step;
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
    struct run run = {.code = code};
    run.code.size = MIN(code.size, LONGEST_SWITCH);
    for (unsigned number = 0; number < REGISTERS; number++)
        run.in[number].origin = number;
    for (size_t origin = 0; origin < ARRAY_SIZE(run.stored_at); origin++)
        run.stored_at[origin] = unknown;

    enum outcome outcome = GO_ON;
    for (routine->step_count = 0; outcome == GO_ON;) {
        int64_t cfa_from_sp = 8 - run.in[X86_64_RSP].offset;
        if (routine->step_count == MAX_SWITCH_STEPS || llabs(cfa_from_sp) > 1024)
            return false;
        routine->steps[routine->step_count++] = step_at(&run, cfa_from_sp);
        struct operation op;
        outcome = take_operation(&run, &op) ? execute(&run, &op) : REFUSED;
    }
    routine->start = code.start;
    routine->size = run.at;
    routine->calls_on_top = outcome == JUMPED && run.in[X86_64_RSP].offset == 0;
    return outcome != REFUSED && describe(&run, &routine->layout);
}
