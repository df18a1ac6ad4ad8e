#include "runtimes/stack_search/machine/machine.h"

#include <string.h>

const struct switch_machine *switch_machine_for(const struct arch *arch)
{
    return BY_MACHINE(arch, &switch_machine_x86_64, &switch_machine_aarch64);
}

static bool matches_at(struct span code, size_t offset, struct code_pattern pattern)
{
    if (!pattern.size || code.size < offset + pattern.size)
        return false;
    for (size_t i = 0; i < pattern.size; i++)
        if ((code.bytes[offset + i] ^ pattern.bytes[i]) & (pattern.mask ? pattern.mask[i] : -1) &
            UINT8_MAX)
            return false;
    return true;
}

bool code_starts_with(const struct switch_machine *machine, struct span code,
                      struct code_pattern pattern)
{
    size_t offset = 0;
    for (size_t i = 0; i < ARRAY_SIZE(machine->landing_pads); i++)
        if (matches_at(code, 0, machine->landing_pads[i]))
            offset = machine->landing_pads[i].size;
    return matches_at(code, offset, pattern);
}
