#include "runtimes/stack_search/switch_source.h"

static struct code_index *index_of(struct code_source *source)
{
    return CONTAINER_OF(source, struct switch_source, source)->index;
}

static bool is_entry(struct code_source *self, uint64_t pc)
{
    return code_index_entry(index_of(self), pc) != NULL;
}

static struct location at_cfa(int64_t offset)
{
    return (struct location){LOCATION_AT_CFA, .offset = offset};
}

static struct unwind_rule rule_in_routine(const struct code_index *index,
                                          const struct switch_routine *routine, uint64_t address,
                                          struct arena *arena)
{
    const struct switch_step *step = routine->steps;
    while (step + 1 < routine->steps + routine->step_count &&
           step[1].offset <= address - routine->start)
        step++;

    struct saved_register *saved = arena_alloc(arena, MAX_REGISTERS * sizeof(*saved));
    size_t count = 0;
    const struct arch *arch = index->process->target->arch;
    int64_t slot = -(int64_t)sizeof(uint64_t) - routine->layout.above_slot;
    int64_t handle = slot - routine->layout.slot_from_handle;
    struct location in_link_register = {LOCATION_REGISTER_PLUS, arch->return_address_column};
    bool is_stored = arch->call_pushes || step->foreign >> arch->return_address_column & 1;
    if (!routine->step_count || (is_stored && routine->layout.slot_in_record))
        return (struct unwind_rule){
            .kind = RULE_CUSTOM,
            .via = VIA_RUNTIME,
            .cfa = {arch->call_pushes ? LOCATION_UNDEFINED : LOCATION_REGISTER_PLUS, arch->sp}};
    for (unsigned number = 0; number < MAX_REGISTERS; number++) {
        struct saved_place place = routine->layout.saved[number];
        bool is_foreign = (uint64_t)step->foreign >> number & 1;
        // The new stack has even the registers that were popped, since they are in the red zone.
        if (place.in == PLACE_STACK && (step->switched || is_foreign))
            saved[count++] = (struct saved_register){number, at_cfa(handle + place.offset)};
        else if (is_foreign)
            saved[count++] = (struct saved_register){number, {LOCATION_UNDEFINED}};
    }
    return (struct unwind_rule){
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, arch->sp, step->cfa_from_sp},
        .return_address = is_stored ? at_cfa(slot) : in_link_register,
        .saved = saved,
        .saved_count = count,
    };
}

/*
 * The link register holds the return address, or else a record that a register still points to.
 * Once the stack is switched, it is the new stack's if it was loaded before that.
 */
static enum step step(struct code_source *self, struct memory *stack, struct cursor *cursor)
{
    struct code_index *index = index_of(self);
    const struct arch *arch = index->process->target->arch;
    struct registers *registers = &cursor->registers;
    uint64_t start = code_index_routine_around(index, registers->pc - !cursor->exact_pc)->start;
    uint8_t bytes[LONGEST_SWITCH];
    struct span code =
        code_index_read(index, start, bytes, MIN(registers->pc - start, sizeof(bytes)));
    unsigned link = arch->return_address_column, record = NO_REGISTER;
    int64_t slot = 0, offset;
    uint32_t all_known = registers->valid;
    struct instruction next;
    for (uint64_t at = start; arch->decode(code, at, &next); at += next.length) {
        if (next.effect != EFFECT_NONE) {
            if (next.effect != EFFECT_SP_UNKNOWN || register_known(registers, link))
                return STEP_NO_RULE;
            registers->valid = all_known;
            record = NO_REGISTER;
            continue;
        }
        if (register_known(registers, link) && move_stores(next.move, link, &offset)) {
            record = next.move.base;
            slot = offset;
        }
        registers->valid &= ~next.clobbered;
    }
    if (register_known(registers, link))
        registers->pc = registers->value[link];
    else if (!register_known(registers, record) ||
             !memory_read_u64(stack, registers->value[record] + (uint64_t)slot, &registers->pc))
        return STEP_NO_RULE;
    registers->pc &= return_address_mask(arch, index->process->maps);
    registers->valid &= arch->callee_saved | 1U << arch->sp;
    cursor->exact_pc = false;
    // swapcontext calls setcontext.
    code_index_learn_routine(index, registers->pc);
    return STEP_DONE;
}

static bool find_rule(struct code_source *self, uint64_t address, UNUSED bool exact_pc,
                      struct arena *arena, struct unwind_rule *rule)
{
    struct code_index *index = index_of(self);
    const struct switch_routine *routine = code_index_routine_around(index, address);
    if (routine) {
        *rule = rule_in_routine(index, routine, address, arena);
        return true;
    }
    const struct known_trampoline *trampoline = code_index_trampoline(index, address);
    if (!trampoline)
        return false;
    *rule = (struct unwind_rule){
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, index->process->target->arch->sp, trampoline->cfa_from_sp},
        .return_address = {LOCATION_REGISTER_PLUS, trampoline->marker_register},
    };
    return true;
}

void switch_source_init(struct switch_source *source, struct code_index *index,
                        const struct snapshot *snapshot)
{
    *source =
        (struct switch_source){{.is_entry = is_entry, .rule = find_rule, .step = step}, index};
    // No search may have met the routine that a thread is in, and its own rules miss the switch.
    VECTOR_EACH (thread, &snapshot->threads)
        if (thread_has_registers(thread) && thread->syscall.number == NO_SYSCALL)
            code_index_learn_routine(index, thread->registers.pc);
}
