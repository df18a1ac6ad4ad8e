/* The AArch64 tables. A call leaves its return address in a register, and a routine stores it. */
#include "arch/aarch64.h"
#include "runtimes/stack_search/machine/aarch64_switch.h"
#include "target/elf_image.h"

#include <string.h>

/* x19 to x28 and then the frame pointer, one after the other. */
#define SAVED(place, x19)                                                                          \
    {                                                                                              \
        [19] = {place, (x19)}, [20] = {place, (x19) + 8}, [21] = {place, (x19) + 16},              \
        [22] = {place, (x19) + 24}, [23] = {place, (x19) + 32}, [24] = {place, (x19) + 40},        \
        [25] = {place, (x19) + 48}, [26] = {place, (x19) + 56}, [27] = {place, (x19) + 64},        \
        [28] = {place, (x19) + 72}, [29] = {place, (x19) + 80},                                    \
    }

/* In a ucontext_t. swapcontext keeps its return address as x1. */
enum {
    UC_STACK = 16,
    UC_X1 = 192,
    UC_X19 = 336,
    UC_X20 = 344,
    UC_LR = 424,
    UC_SP = 432,
    UC_PC = 440
};
enum { JMP_BUF_X19 = 0, JMP_BUF_LR = 88, JMP_BUF_SP = 104 };

static const struct context_layout after_swapcontext = {
    .kind = CONTEXT_SWITCHED,
    .slot_in_record = UC_X1 - UC_SP,
    .pc = {PLACE_RECORD, UC_PC - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_makecontext = {
    .kind = CONTEXT_UNSTARTED,
    .slot_in_record = UC_LR - UC_SP,
    .stack_start_at = UC_STACK - UC_SP,
    .pc = {PLACE_RECORD, UC_PC - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_newer_makecontext = {
    .kind = CONTEXT_UNSTARTED,
    .slot_in_record = UC_PC - UC_SP,
    .stack_start_at = UC_STACK - UC_SP,
    .pc = {PLACE_RECORD, UC_X20 - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_getcontext = {
    .kind = CONTEXT_JUMPED,
    .pc = {PLACE_RECORD, UC_PC - UC_SP},
    .saved = SAVED(PLACE_RECORD, UC_X19 - UC_SP),
};
static const struct context_layout after_setjmp = {
    .kind = CONTEXT_JUMPED,
    .handle_mangled = true,
    .pc = {PLACE_RECORD, JMP_BUF_LR - JMP_BUF_SP, .mangled = true},
    .saved = SAVED(PLACE_RECORD, JMP_BUF_X19 - JMP_BUF_SP),
};

#define SWAPCONTEXT "\x1f\xf8\x0b\xa9"
#define SETCONTEXT "\xe9\x03\x00\xaa\x40\x00\x80\xd2\x21\xa1\x00\x91"

static const struct known_switch switches[] = {{{0}}};

/* swapcontext only saves, and leaves the rest to setcontext. */
static const struct known_jump jumps[] = {
    {"swapcontext", FAMILY_UCONTEXT, &after_swapcontext, CODE_PATTERN(SWAPCONTEXT),
     .has_false_rules = true},
    {"setcontext", FAMILY_UCONTEXT, &after_getcontext, CODE_PATTERN(SETCONTEXT),
     .has_false_rules = true},
    {"longjmp", FAMILY_SETJMP, &after_setjmp},
    {"_longjmp", FAMILY_SETJMP, &after_setjmp},
    {"siglongjmp", FAMILY_SETJMP, &after_setjmp},
    {"__longjmp_chk", FAMILY_SETJMP, &after_setjmp},
    {0},
};

static const struct known_trampoline trampolines[] = {{{0}}};

/* mov x0, x19; cbnz x0, setcontext; b exit */
#define FOLLOW_LINK "\xe0\x03\x13\xaa\0\0\0\xb5\0\0\0\x14"
#define FOLLOW_LINK_MASK "\xff\xff\xff\xff\x1f\0\0\xff\0\0\0\xfc"

static const struct known_entry entries[] = {
    // glibc's __startcontext. From 2.41 on it first calls the function, with blr x20.
    {{FOLLOW_LINK, 12, FOLLOW_LINK_MASK}, FAMILY_UCONTEXT, &after_makecontext},
    {{"\x80\x02\x3f\xd6" FOLLOW_LINK, 16, "\xff\xff\xff\xff" FOLLOW_LINK_MASK},
     FAMILY_UCONTEXT,
     &after_newer_makecontext},
    // `finish` in make_fcontext: mov x0, 0; bl _exit.
    {{"\0\0\x80\xd2\0\0\0\x94", 8, "\xff\xff\xff\xff\0\0\0\xfc"},
     FAMILY_FCONTEXT,
     .is_common = true},
    {{0}},
};

/* Whether it is a move to sp, other than an epilogue's from the frame pointer. */
static bool loads_sp(uint32_t word)
{
    return (word & 0xfffffc1f) == 0x9100001f && (word >> 5 & 31) < AARCH64_FP;
}

static bool contains_switch(struct span code)
{
    enum { FARTHEST_START = 64 * AARCH64_INSTRUCTION };
    struct switch_routine routine;
    for (uint64_t at = align_up(code.start, AARCH64_INSTRUCTION); at - code.start < code.size;
         at += AARCH64_INSTRUCTION) {
        if (!loads_sp(aarch64_word_at(code, at)))
            continue;
        for (uint64_t back = 0; back <= MIN(at - code.start, FARTHEST_START);
             back += AARCH64_INSTRUCTION)
            if (aarch64_decode_switch(span_slice(code, at - back - code.start, LONGEST_SWITCH),
                                      &routine))
                return true;
    }
    return memmem(code.bytes, code.size, SETCONTEXT, sizeof(SETCONTEXT) - 1);
}

static struct jump next_jump(struct span code, size_t offset)
{
    struct instruction next;
    for (; aarch64_decode(code, code.start + offset, &next); offset += next.length)
        if (next.target)
            return (struct jump){
                {CALL_DIRECT, next.target}, offset + next.length, next.flow == FLOW_CALL};
    return (struct jump){{CALL_NONE, 0}, code.size};
}

const struct switch_machine switch_machine_aarch64 = {
    .switches = switches,
    .jumps = jumps,
    .entries = entries,
    .trampolines = trampolines,
    // bti, or the nop that stands for it.
    .landing_pads = {CODE_PATTERN("\x5f\x24\x03\xd5"), CODE_PATTERN("\x1f\x20\x03\xd5")},
    .system_call = CODE_PATTERN("\x01\x00\x00\xd4"),
    .after_clone = 64,
    .decode_switch = aarch64_decode_switch,
    .contains_switch = contains_switch,
    .next_jump = next_jump,
};
