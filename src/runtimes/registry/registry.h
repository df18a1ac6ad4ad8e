/* The fibers that a program publishes through <stackdump/registry.h>. */
#pragma once

#include "runtimes/provider.h"

/* Whether the process has a registry open. Cheap, and usable from any provider's `detect` on. */
bool registry_is_present(const struct runtime_context *context);
