/* Reads an AArch64 routine's machine code to learn where it saves a context. */
#pragma once

#include "runtimes/stack_search/machine/machine.h"

/* Also sets the family, where the routine's way of saving shows it. */
bool aarch64_decode_switch(struct span code, struct switch_routine *routine);
