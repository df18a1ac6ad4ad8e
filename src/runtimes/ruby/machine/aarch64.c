#include "runtimes/ruby/machine/abi.h"

/* It has a record at its top. Where it saves the three registers that it uses varies. */
static bool leave_frame(struct memory *stack, unsigned attempt, struct registers *registers)
{
    uint64_t record[2], fp = registers->value[AARCH64_FP];
    if (attempt || !register_known(registers, AARCH64_FP) ||
        !memory_read(stack, fp, record, sizeof(record)))
        return false;
    registers->pc = record[1];
    registers->valid &= arch_aarch64.callee_saved & ~(7U << AARCH64_X19);
    register_set(registers, AARCH64_FP, record[0]);
    register_set(registers, AARCH64_SP, fp + sizeof(record));
    return true;
}

const struct ruby_abi ruby_abi_aarch64 = {leave_frame};
