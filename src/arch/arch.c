#include "arch/arch.h"

#include <seccomp.h>

#define CACHED_SYSCALLS 1024

static const struct arch *const arches[] = {&arch_x86_64, &arch_aarch64, &arch_i386};

const struct arch *arch_native(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(arches); i++)
        if (arches[i]->seccomp_token == seccomp_arch_native())
            return arches[i];
    return NULL;
}

const struct arch *arch_by_machine(uint16_t elf_machine)
{
    for (size_t i = 0; i < ARRAY_SIZE(arches); i++)
        if (arches[i]->elf_machine == elf_machine)
            return arches[i];
    return NULL;
}

const char *arch_syscall_name(const struct arch *arch, int number)
{
    /* libseccomp searches its whole table and allocates, each time. */
    static struct {
        bool asked;
        const char *name;
    } cache[ARRAY_SIZE(arches)][CACHED_SYSCALLS];

    if (number < 0 || number >= CACHED_SYSCALLS)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(arches); i++) {
        if (arches[i] != arch)
            continue;
        if (!cache[i][number].asked)
            cache[i][number].name = seccomp_syscall_resolve_num_arch(arch->seccomp_token, number);
        cache[i][number].asked = true;
        return cache[i][number].name;
    }
    return NULL;
}

int arch_syscall_number(const struct arch *arch, const char *name)
{
    int number = seccomp_syscall_resolve_name_arch(arch->seccomp_token, name);
    return number < 0 ? NO_SYSCALL : number;
}
