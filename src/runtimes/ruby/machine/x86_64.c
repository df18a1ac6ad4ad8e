#include "runtimes/ruby/machine/abi.h"

/* Around a call it may push some pairs of registers. */
#define MOST_PUSHED_PAIRS 4

static bool leave_frame(struct memory *stack, unsigned attempt, struct registers *registers)
{
    static const unsigned pushed[] = {X86_64_RBX, X86_64_R12, X86_64_R13};
    uint64_t words[ARRAY_SIZE(pushed) + 1];
    uint64_t sp = registers->value[X86_64_RSP] + 2 * sizeof(*words) * attempt;
    if (attempt > MOST_PUSHED_PAIRS || !memory_read(stack, sp, words, sizeof(words)))
        return false;
    registers->pc = words[ARRAY_SIZE(pushed)];
    registers->valid &= arch_x86_64.callee_saved;
    register_set(registers, X86_64_RSP, sp + sizeof(words));
    for (size_t i = 0; i < ARRAY_SIZE(pushed); i++)
        register_set(registers, pushed[i], words[i]);
    return true;
}

const struct ruby_abi ruby_abi_x86_64 = {leave_frame};
