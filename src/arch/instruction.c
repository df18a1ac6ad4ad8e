#include "arch/instruction.h"

uint64_t instruction_reference(struct registers *pages, const struct instruction *instruction)
{
    struct move move = instruction->move;
    bool has_page = move.kind != MOVE_NONE && register_known(pages, move.base);
    uint64_t place = (uint64_t)move.amount + (has_page ? pages->value[move.base] : 0);
    // A place in a register that holds a whole address is that address again.
    bool is_new = has_page && (move.amount || place % INSTRUCTION_PAGE == 0);
    pages->valid &= ~instruction->clobbered;
    if (move.kind == MOVE_VALUE &&
        (has_page || (move.base == NO_REGISTER && place && !instruction->referenced)))
        register_set(pages, move.reg, place);
    return is_new ? place : instruction->referenced;
}
