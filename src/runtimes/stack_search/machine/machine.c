#include "runtimes/stack_search/machine/machine.h"

#include <string.h>

static const struct switch_machine *const machines[] = {&switch_machine_x86_64,
                                                        &switch_machine_aarch64};

const struct switch_machine *switch_machine_for(const struct arch *arch)
{
    for (size_t i = 0; i < ARRAY_SIZE(machines); i++)
        if (machines[i]->elf_machine == arch->elf_machine)
            return machines[i];
    return NULL;
}

static bool matches_at(struct span code, size_t offset, struct code_pattern pattern)
{
    return code.size >= offset + pattern.size &&
           memcmp(code.bytes + offset, pattern.bytes, pattern.size) == 0;
}

bool code_starts_with(const struct switch_machine *machine, struct span code,
                      struct code_pattern pattern)
{
    bool padded = matches_at(code, 0, machine->landing_pad);
    return matches_at(code, padded ? machine->landing_pad.size : 0, pattern);
}
