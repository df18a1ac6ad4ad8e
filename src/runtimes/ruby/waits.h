/* What a Ruby thread or fiber waits for. Its calls must have been named. */
#pragma once

#include "runtimes/ruby/threads.h"

/* Sets the wait of `found`. Its holder, if it has one, is put in `link`. */
void ruby_describe_wait(const struct ruby_thread *thread, const struct remote *live,
                        struct found_task *found, struct task_link *link);
/* Without the holder, and not certain. */
struct wait ruby_lock_wait(const struct ruby_awaited *lock);
/* The lock that a parked fiber waits for under a scheduler, if any. */
struct ruby_awaited ruby_lock_of_parked(const struct remote *live, const struct script_stack *stack,
                                        uint64_t fiber);
