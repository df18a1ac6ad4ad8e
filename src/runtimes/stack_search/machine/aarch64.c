/* The AArch64 tables. A call leaves its return address in a register, and a routine stores it. */
#include "runtimes/stack_search/machine/machine.h"

#include <elf.h>
#include <string.h>

#define NOP "\x1f\x20\x03\xd5"
#define INSTRUCTION 4

/* x19 to x28 and then the frame pointer, one after the other. */
#define SAVED(place, x19)                                                                          \
    {                                                                                              \
        [19] = {place, (x19)}, [20] = {place, (x19) + 8}, [21] = {place, (x19) + 16},              \
        [22] = {place, (x19) + 24}, [23] = {place, (x19) + 32}, [24] = {place, (x19) + 40},        \
        [25] = {place, (x19) + 48}, [26] = {place, (x19) + 56}, [27] = {place, (x19) + 64},        \
        [28] = {place, (x19) + 72}, [29] = {place, (x19) + 80},                                    \
    }

/* In a ucontext_t. swapcontext keeps its return address as x1. */
enum { UC_X1 = 192, UC_X19 = 336, UC_LR = 424, UC_SP = 432, UC_PC = 440 };
enum { FCONTEXT_X19 = 0x40, FCONTEXT_PC = 0xa0, FCONTEXT_SIZE = 0xb0 };

static const struct context_layout after_swapcontext = {
    .kind = CONTEXT_SWITCHED,
    .slot_in_record = UC_X1 - UC_SP,
    .pc = {PLACE_RECORD, UC_PC - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_makecontext = {
    .kind = CONTEXT_UNSTARTED,
    .slot_in_record = UC_LR - UC_SP,
    .pc = {PLACE_RECORD, UC_PC - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_fcontext = {
    .kind = CONTEXT_SWITCHED,
    .slot_from_handle = FCONTEXT_PC,
    .above_slot = FCONTEXT_SIZE - FCONTEXT_PC - 8,
    .saved = SAVED(PLACE_STACK, FCONTEXT_X19),
};

#define SWAPCONTEXT "\x1f\xf8\x0b\xa9"
#define FCONTEXT "\xff\xc3\x02\xd1\xe8\x27\x00\x6d\xea\x2f\x01\x6d"

static const struct known_switch switches[] = {
    {CODE_PATTERN(SWAPCONTEXT), FAMILY_UCONTEXT},
    {CODE_PATTERN(NOP SWAPCONTEXT), FAMILY_UCONTEXT},
    // jump_fcontext and ontop_fcontext
    {CODE_PATTERN(FCONTEXT), FAMILY_FCONTEXT},
    {{0}},
};

static const struct known_jump jumps[] = {{0}};
static const struct known_trampoline trampolines[] = {{{0}}};

static const struct known_entry entries[] = {
    // glibc's __startcontext
    {CODE_PATTERN("\xe0\x03\x13\xaa"), FAMILY_UCONTEXT, .unstarted = &after_makecontext,
     .is_common = true},
    {CODE_PATTERN(NOP "\xe0\x03\x13\xaa"), FAMILY_UCONTEXT, .unstarted = &after_makecontext,
     .is_common = true},
    // `finish` in make_fcontext
    {CODE_PATTERN("\x00\x00\x80\xd2"), FAMILY_FCONTEXT, .is_common = true},
    {{0}},
};

static uint32_t instruction_at(struct span code, size_t offset)
{
    uint32_t instruction;
    memcpy(&instruction, code.bytes + offset, sizeof(instruction));
    return instruction;
}

/* Both routines start alike, and differ in where they go on the other side. */
static bool decode_fcontext(struct span code, struct switch_routine *routine)
{
    const uint32_t sub_sp = 0xd102c3ff, mov_sp_x0 = 0x9100001f, add_sp = 0x9102c3ff;
    const uint32_t ret_x2 = 0xd65f0040, ret_x4 = 0xd65f0080;
    struct switch_step step = {0};
    routine->layout = after_fcontext;
    for (routine->step_count = 0; routine->step_count < MAX_SWITCH_STEPS &&
                                  (size_t)step.offset + INSTRUCTION <= code.size;) {
        uint32_t instruction = instruction_at(code, step.offset);
        routine->steps[routine->step_count++] = step;
        step.offset += INSTRUCTION;
        step.switched |= instruction == mov_sp_x0;
        if (instruction == sub_sp || instruction == add_sp)
            step.cfa_from_sp = instruction == sub_sp ? FCONTEXT_SIZE : 0;
        if (instruction == ret_x2 || instruction == ret_x4) {
            routine->size = step.offset;
            routine->calls_on_top = instruction == ret_x2;
            return step.switched;
        }
    }
    return false;
}

static bool decode_switch(struct span code, struct switch_routine *routine)
{
    routine->start = code.start;
    for (const struct known_switch *row = switches; row->family; row++) {
        if (!code_starts_with(&switch_machine_aarch64, code, row->start))
            continue;
        if (row->family == FAMILY_FCONTEXT)
            return decode_fcontext(code, routine);
        // It leaves sp alone, and has its own unwind rules.
        routine->layout = after_swapcontext;
        routine->size = routine->step_count = 0;
        return true;
    }
    return false;
}

static bool contains_switch(struct span code)
{
    for (const struct known_switch *row = switches; row->family; row++)
        if (memmem(code.bytes, code.size, row->start.bytes, row->start.size))
            return true;
    return false;
}

static struct jump next_jump(struct span code, size_t offset)
{
    enum { B = 5, DISTANCE_BITS = 26 };
    const uint64_t sign = UINT64_C(1) << (DISTANCE_BITS - 1);
    for (size_t at = offset; at + INSTRUCTION <= code.size; at += INSTRUCTION) {
        uint32_t instruction = instruction_at(code, at);
        uint64_t distance = ((instruction & (2 * sign - 1)) ^ sign) - sign;
        if (instruction >> DISTANCE_BITS == B)
            return (struct jump){{CALL_DIRECT, code.start + at + distance * INSTRUCTION},
                                 at + INSTRUCTION};
    }
    return (struct jump){{CALL_NONE, 0}, code.size};
}

const struct switch_machine switch_machine_aarch64 = {
    .elf_machine = EM_AARCH64,
    .switches = switches,
    .jumps = jumps,
    .entries = entries,
    .trampolines = trampolines,
    .landing_pad = CODE_PATTERN("\x5f\x24\x03\xd5"),
    .system_call = CODE_PATTERN("\x01\x00\x00\xd4"),
    .after_clone = 64,
    .has_link_register = true,
    .decode_switch = decode_switch,
    .contains_switch = contains_switch,
    .next_jump = next_jump,
};
