#include "runtimes/stack_search/machine/symbolic.h"

#include <stdlib.h>

#define LARGEST_SAVE_AREA 256
#define LARGEST_FRAME 1024

void symbolic_start(struct symbolic_run *run, const struct arch *arch)
{
    run->arch = arch;
    run->switched = false;
    run->handle_from_entry_sp = 0;
    for (unsigned number = 0; number < MAX_REGISTERS; number++)
        run->in[number] = (struct symbolic){number};
    for (size_t origin = 0; origin < ARRAY_SIZE(run->stored_at); origin++)
        run->stored_at[origin] = UNKNOWN_VALUE;
    if (arch->call_pushes)
        run->stored_at[ORIGIN_RETURN_ADDRESS] = run->in[arch->sp];
    else
        run->in[arch->return_address_column].origin = ORIGIN_RETURN_ADDRESS;
}

void symbolic_store(struct symbolic_run *run, struct symbolic address, struct symbolic value)
{
    if (run->switched || value.origin == ORIGIN_UNKNOWN)
        return;
    if (value.origin == run->arch->sp)
        run->handle_from_entry_sp = value.offset;
    else if (value.offset != 0)
        return;
    run->stored_at[value.origin] = address;
    // Whatever an unknown pointer is, the other stores through it are at known distances.
    if (address.origin == ORIGIN_UNKNOWN)
        run->stored_at[value.origin].origin = ORIGIN_RETURN_ADDRESS;
}

static bool is_stored(const struct symbolic_run *run, unsigned origin)
{
    return run->stored_at[origin].origin != ORIGIN_UNKNOWN;
}

bool symbolic_stores_sp(const struct symbolic_run *run)
{
    return is_stored(run, run->arch->sp);
}

static bool find_handle_in_register(struct symbolic_run *run)
{
    for (unsigned number = 0; number < MAX_REGISTERS; number++) {
        if (number != run->arch->sp && run->in[number].origin == run->arch->sp) {
            run->handle_from_entry_sp = run->in[number].offset;
            return true;
        }
    }
    return false;
}

bool symbolic_assign(struct symbolic_run *run, unsigned number, struct symbolic value)
{
    unsigned sp = run->arch->sp;
    if (number == sp && value.origin != sp) {
        if (run->switched || !(symbolic_stores_sp(run) || find_handle_in_register(run)))
            return false;
        run->switched = true;
        value = (struct symbolic){sp, run->handle_from_entry_sp};
    }
    run->in[number] = value;
    return true;
}

bool symbolic_note_step(const struct symbolic_run *run, size_t offset,
                        struct switch_routine *routine)
{
    const struct arch *arch = run->arch;
    int64_t cfa_from_sp = arch->call_pushes - run->in[arch->sp].offset;
    if (routine->step_count == MAX_SWITCH_STEPS || llabs(cfa_from_sp) > LARGEST_FRAME)
        return false;
    struct switch_step step = {(uint16_t)offset, (int16_t)cfa_from_sp, run->switched};
    for (uint32_t left = arch_preserved(arch); left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        unsigned own = number == arch->return_address_column ? ORIGIN_RETURN_ADDRESS : number;
        step.foreign |= (uint32_t)((run->in[number].origin == own) == run->switched) << number;
    }
    routine->steps[routine->step_count++] = step;
    return true;
}

static struct saved_place place_of(const struct symbolic_run *run, unsigned origin)
{
    struct symbolic at = run->stored_at[origin], handle_at = run->stored_at[run->arch->sp];
    if (at.origin == run->arch->sp)
        return (struct saved_place){PLACE_STACK, (int32_t)(at.offset - run->handle_from_entry_sp)};
    if (is_stored(run, origin) && at.origin == handle_at.origin)
        return (struct saved_place){PLACE_RECORD, (int32_t)(at.offset - handle_at.offset)};
    return (struct saved_place){PLACE_NONE};
}

static bool describe_slot(const struct symbolic_run *run, struct context_layout *layout)
{
    struct saved_place slot = place_of(run, ORIGIN_RETURN_ADDRESS);
    int32_t above_handle = (int32_t)-run->handle_from_entry_sp;
    if (run->arch->call_pushes) {
        layout->slot_from_handle = above_handle;
        layout->pc = slot.in == PLACE_RECORD ? slot : layout->pc;
    } else if (slot.in == PLACE_STACK) {
        layout->slot_from_handle = slot.offset;
        layout->above_slot = above_handle - slot.offset - (int32_t)sizeof(uint64_t);
    } else {
        layout->slot_in_record = slot.offset;
        layout->above_slot = above_handle;
        return slot.offset;
    }
    return true;
}

bool symbolic_describe(const struct symbolic_run *run, struct context_layout *layout)
{
    *layout = (struct context_layout){CONTEXT_SWITCHED};
    if (!run->switched || llabs(run->handle_from_entry_sp) > LARGEST_SAVE_AREA)
        return false;
    for (uint32_t left = run->arch->callee_saved; left; left &= left - 1) {
        unsigned number = (unsigned)__builtin_ctz(left);
        layout->saved[number] = place_of(run, number);
        if (layout->saved[number].in == PLACE_NONE)
            return false;
    }
    return describe_slot(run, layout);
}
