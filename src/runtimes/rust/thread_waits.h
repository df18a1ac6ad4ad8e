/* What Rust's threads wait for, as their frames show it. */
#pragma once

#include "runtimes/runtime.h"

#define RUST_LABEL "rust"

void rust_add_thread_waits(struct process *process, struct task_walk *walk);
/* Marks the sleepers that may hold a lock, and whose frames lack the register that would tell. */
void rust_ask_for_registers(struct process *process, const struct instant *instant,
                            const struct tasks *tasks);
