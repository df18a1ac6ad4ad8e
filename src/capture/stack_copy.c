#include "capture/stack_copy.h"

#include <sys/syscall.h>

#define LARGEST_STACK (512 * MIB)
/* libc's record of a thread lies around its thread pointer, at the top of its stack. */
#define THREAD_RECORD_SIZE KIB
#define MAX_NESTED_STACKS 4

void stack_copier_init(struct stack_copier *copier, struct recorder *recorder,
                       struct live_maps *maps, size_t unbounded_limit)
{
    *copier = (struct stack_copier){recorder, maps, .unbounded_limit = unbounded_limit};
    VECTOR_EACH (mapping, &maps->current->list)
        if (same_string(mapping->path, "[stack]"))
            copier->main_stack_end = mapping->end;
}

size_t stack_size_estimate(const struct stack_copier *copier, uint64_t sp)
{
    const struct mapping *mapping = maps_find(copier->maps->current, sp);
    return mapping ? MIN(mapping->end - sp, copier->unbounded_limit) : 0;
}

static struct span copy_from(struct stack_copier *copier, struct thread *thread, uint64_t sp)
{
    const struct target *target = copier->recorder->target;
    struct mapping mapping;
    if (!live_maps_find_stack(copier->maps, sp, &mapping))
        return (struct span){0};
    uint64_t start = align_down(sp - MIN(sp, target->arch->red_zone), sizeof(uint64_t));
    start = MAX(start, mapping.start);

    // Neighbouring mappings merge, and a stack from malloc has none of its own, so a mapping's end
    // is no sure top. The leader's thread pointer is not on its stack.
    uint64_t end = mapping.end, limit = LARGEST_STACK, record = thread->thread_pointer;
    if (thread->tid != target->identity.pid && record > start && record < mapping.end)
        end = MIN(end, record + THREAD_RECORD_SIZE);
    else if (mapping.end != copier->main_stack_end)
        limit = copier->unbounded_limit;
    thread->stack_truncated |= end - start > limit;
    return recorder_copy(copier->recorder, start, start + MIN(end - start, limit));
}

void copy_stack(struct stack_copier *copier, struct thread *thread)
{
    const struct arch *arch = copier->recorder->target->arch;
    thread->stack_truncated = false;
    struct span stack = thread->stack =
        copy_from(copier, thread, thread->registers.value[arch->sp]);
    for (int depth = 0; depth < MAX_NESTED_STACKS && stack.size; depth++) {
        uint64_t interrupted_sp = arch->find_interrupted_sp(stack);
        bool has_it = interrupted_sp - stack.start < stack.size && !thread->stack_truncated;
        if (!interrupted_sp || has_it)
            return;
        stack = copy_from(copier, thread, interrupted_sp);
    }
}

void recover_thread_pointer(struct stack_copier *copier, struct thread *thread)
{
    // glibc registers the head of a list inside each thread's record.
    uintptr_t head;
    size_t head_size;
    if (thread->thread_pointer ||
        syscall(SYS_get_robust_list, thread->tid, &head, &head_size) < 0 ||
        head < THREAD_RECORD_SIZE)
        return;
    struct span around =
        recorder_copy(copier->recorder, head - THREAD_RECORD_SIZE, head + THREAD_RECORD_SIZE);
    if (around.size)
        thread->thread_pointer = copier->recorder->target->arch->find_thread_pointer(around);
}
