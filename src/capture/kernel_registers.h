/*
 * All the registers of a sleeping thread, from where the kernel saved them, without waking it. A
 * BPF iterator of a few instructions reads them. That takes Linux 6.1, BTF, libbpf and root.
 */
#pragma once

#include "arch/arch.h"

/* The loaded program's descriptor, or -1 if it cannot be had. */
int kernel_registers_open(const struct arch *arch);
/* They belong together only if the thread has slept from before the call until after it. */
bool kernel_registers_read(int program, const struct arch *arch, pid_t tid,
                           struct registers *registers);
