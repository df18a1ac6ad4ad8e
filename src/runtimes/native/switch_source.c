#include "runtimes/native/switch_source.h"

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

static bool find_rule(struct code_source *self, uint64_t address, struct arena *arena,
                      struct unwind_rule *rule)
{
    const struct switch_routine *routine = code_index_routine_around(index_of(self), address);
    if (!routine)
        return false;
    const struct switch_step *step = routine->steps;
    while (step + 1 < routine->steps + routine->step_count &&
           step[1].offset <= address - routine->start)
        step++;

    // Until the switch the registers are the caller's. After it, the new stack has them all, even
    // those that were popped, since they are in the red zone.
    struct saved_register *saved = arena_alloc(arena, MAX_REGISTERS * sizeof(*saved));
    size_t count = 0;
    const struct arch *arch = index_of(self)->context->target->arch;
    int64_t slot = -(int64_t)sizeof(uint64_t) - routine->layout.above_slot;
    int64_t handle = slot - routine->layout.slot_from_handle;
    struct location in_link_register = {LOCATION_REGISTER_PLUS, arch->return_address_column};
    bool is_stored = step->switched || !index_of(self)->machine->has_link_register;
    for (unsigned number = 0; step->switched && number < MAX_REGISTERS; number++) {
        struct saved_place place = routine->layout.saved[number];
        if (place.in == PLACE_STACK)
            saved[count++] = (struct saved_register){number, at_cfa(handle + place.offset)};
    }
    *rule = (struct unwind_rule){
        .kind = RULE_LOCATIONS,
        .via = VIA_RUNTIME,
        .cfa = {LOCATION_REGISTER_PLUS, arch->sp, step->cfa_from_sp},
        .return_address = is_stored ? at_cfa(slot) : in_link_register,
        .saved = saved,
        .saved_count = count,
    };
    return true;
}

void switch_source_init(struct switch_source *source, struct code_index *index)
{
    *source = (struct switch_source){{.is_entry = is_entry, .rule = find_rule}, index};
}
