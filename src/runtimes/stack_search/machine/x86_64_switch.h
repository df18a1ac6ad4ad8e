/* Reads an x86-64 routine's machine code to learn where it saves a context. */
#pragma once

#include "runtimes/stack_search/machine/machine.h"

/* As switch_machine.decode_switch. It leaves `family` alone. */
bool x86_64_decode_switch(struct span code, struct switch_routine *routine);
