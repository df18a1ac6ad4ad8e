/* Asking the kernel something as the target would be answered. */
#pragma once

#include "target/target.h"

/*
 * Calls work(argument) in the target's namespace of that name, such as "net" or "ipc". False,
 * without the call, if it cannot be entered.
 */
bool run_in_namespace(const struct target *target, const char *name, void (*work)(void *),
                      void *argument);
