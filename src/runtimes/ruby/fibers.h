/* Gives Ruby's frames and waits to the parked stacks that the search for stacks finds. */
#pragma once

#include "runtimes/ruby/threads.h"

/* All zeros is an empty one. */
struct ruby_fibers {
    struct hash_map ids;     /* of those seen so far, by their address */
    struct hash_map waiters; /* on a fiber that has not been seen yet */
    struct hash_map tids;    /* by thread, and by the fiber that it runs */
};

void ruby_fibers_note_thread(struct ruby_fibers *fibers, const struct ruby_thread *thread);
void ruby_fibers_visit(struct ruby_fibers *fibers, struct ruby_namer *namer,
                       const struct interpreter_loop *loop, const struct stack_in_progress *parked);
void ruby_fibers_free(struct ruby_fibers *fibers);
