/* Whether a process can have fibers at all. Every dump pays for this, so its work is bounded. */
#pragma once

#include "runtimes/runtime.h"
#include "runtimes/stack_search/machine/machine.h"

/* Whether some module imports makecontext, or has a switch routine that is quickly found. */
bool modules_can_switch_stacks(const struct switch_machine *machine,
                               const struct module_set *modules);
