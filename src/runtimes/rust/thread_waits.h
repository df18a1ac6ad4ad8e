/* What Rust's threads wait for, as their frames show it. */
#pragma once

#include "runtimes/runtime.h"

#define RUST_LABEL "rust"

void rust_add_thread_waits(struct process *process, struct task_walk *walk);
