/* How much of a thread's stack is in use, and copying it. */
#pragma once

#include "capture/live_maps.h"
#include "capture/recorder.h"

struct stack_copier {
    struct recorder *recorder;
    struct live_maps *maps;
    uint64_t main_stack_end;
    size_t unbounded_limit;
    uint64_t robust_list_offset; /* from the thread pointer, once one thread has shown it */
};

void stack_copier_init(struct stack_copier *copier, struct recorder *recorder,
                       struct live_maps *maps, size_t unbounded_limit);
/* About how much copy_stacks would take for this sp. Makes no system call. */
size_t stack_size_estimate(const struct stack_copier *copier, uint64_t sp);
/* Copies the stack that each thread is on, and the one that it left for a signal handler. */
void copy_stacks(struct stack_copier *copier, struct thread **threads, size_t count);
/* The same where a sample has the top of it. The rest is read just after. */
void keep_sampled_stack(struct stack_copier *copier, struct thread *thread, struct span sampled);
/* Finds the thread pointer of a thread that was not stopped, where its libc allows. */
void recover_thread_pointer(struct stack_copier *copier, struct thread *thread);
/* The outermost bytes of the stack that the thread began on, up to that size. Empty if not known.
 */
struct address_range top_of_own_stack(struct stack_copier *copier, struct thread *thread,
                                      size_t size);
