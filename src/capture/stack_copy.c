#include "capture/stack_copy.h"
#include "base/syscall_filter.h"

#define LARGEST_STACK (512 * MIB)
/* libc's record of a thread lies around its thread pointer, at the top of its stack. */
#define THREAD_RECORD_SIZE KIB
#define WIDEST_GUARD (128 * KIB)
#define MAX_NESTED_STACKS 4
#define STACKS_PER_BATCH 64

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
    // The thread's record, at the very top, is not copied.
    const struct mapping *mapping = maps_find(copier->maps->current, sp);
    size_t size = mapping ? mapping->end - sp : 0;
    return MIN(size - MIN(size, 2 * THREAD_RECORD_SIZE), copier->unbounded_limit);
}

/* The leader's thread pointer is not on its stack. */
static bool has_record_above(const struct stack_copier *copier, const struct thread *thread,
                             uint64_t sp, const struct mapping *mapping)
{
    return thread->tid != copier->recorder->target->identity.pid && thread->thread_pointer > sp &&
           thread->thread_pointer < mapping->end;
}

static bool find_mapping(struct stack_copier *copier, const struct thread *thread, uint64_t sp,
                         struct mapping *found)
{
    // A thread's own stack stays for as long as the thread does, so the kernel need not be asked.
    const struct mapping *known = maps_find(copier->maps->current, sp);
    if (!known || !known->readable || !has_record_above(copier, thread, sp, known) ||
        sp - known->start < copier->recorder->target->arch->red_zone)
        return live_maps_find_stack(copier->maps, sp, found);
    *found = *known;
    return true;
}

static struct address_range used_part(struct stack_copier *copier, struct thread *thread,
                                      uint64_t sp)
{
    struct mapping mapping;
    if (!find_mapping(copier, thread, sp, &mapping))
        return (struct address_range){0};
    uint64_t red_zone = copier->recorder->target->arch->red_zone;
    uint64_t start = MAX(align_down(sp - MIN(sp, red_zone), sizeof(uint64_t)), mapping.start);

    // Neighbouring mappings merge, and a stack from malloc has none of its own, so a mapping's end
    // is no sure top.
    uint64_t end = mapping.end, limit = LARGEST_STACK;
    if (has_record_above(copier, thread, start, &mapping))
        end = thread->thread_pointer;
    else if (mapping.end != copier->main_stack_end)
        limit = copier->unbounded_limit;
    thread->stack_truncated |= end - start > limit;
    return (struct address_range){start, start + MIN(end - start, limit)};
}

/* An overflowed stack's pointer is in its guard, which may be inside the stack's own mapping. */
static struct span copy_past_guard(struct stack_copier *copier, struct address_range range,
                                   struct span copied)
{
    uint64_t page = (uint64_t)getpagesize(), last = MIN(range.start + WIDEST_GUARD, range.end);
    for (uint64_t at = align_down(range.start, page) + page; !copied.size && at < last; at += page)
        copied = recorder_copy(copier->recorder, at, range.end);
    return copied;
}

static void copy_interrupted_stacks(struct stack_copier *copier, struct thread *thread)
{
    struct span stack = thread->stack;
    for (int depth = 0; depth < MAX_NESTED_STACKS && stack.size; depth++) {
        uint64_t interrupted_sp = copier->recorder->target->arch->find_interrupted_sp(stack);
        bool has_it = interrupted_sp - stack.start < stack.size && !thread->stack_truncated;
        if (!interrupted_sp || has_it)
            return;
        struct address_range range = used_part(copier, thread, interrupted_sp);
        stack =
            copy_past_guard(copier, range, recorder_copy(copier->recorder, range.start, range.end));
    }
}

static void copy_batch(struct stack_copier *copier, struct thread **threads, size_t count)
{
    struct address_range ranges[STACKS_PER_BATCH] = {0};
    struct span copied[STACKS_PER_BATCH];
    unsigned sp = copier->recorder->target->arch->sp;
    for (size_t i = 0; i < count; i++) {
        threads[i]->stack_truncated = false;
        ranges[i] = used_part(copier, threads[i], threads[i]->registers.value[sp]);
    }
    copier->recorder->copier.copy(&copier->recorder->copier, ranges, count, copied);
    for (size_t i = 0; i < count; i++) {
        threads[i]->stack = copy_past_guard(copier, ranges[i], copied[i]);
        copy_interrupted_stacks(copier, threads[i]);
    }
}

void copy_stacks(struct stack_copier *copier, struct thread **threads, size_t count)
{
    for (size_t done = 0; done < count; done += STACKS_PER_BATCH)
        copy_batch(copier, threads + done, MIN(count - done, STACKS_PER_BATCH));
}

void keep_sampled_stack(struct stack_copier *copier, struct thread *thread, struct span sampled)
{
    thread->stack_truncated = false;
    struct address_range used = used_part(copier, thread, sampled.start);
    if (used.end > sampled.start)
        sampled.size = MIN(sampled.size, used.end - sampled.start);
    thread->stack = recorder_keep(copier->recorder, sampled);
    recorder_copy(copier->recorder, sampled.start + sampled.size, used.end);
    copy_interrupted_stacks(copier, thread);
}

/* A thread's record is at the top of its stack, and aligned for the cache. */
static bool is_likely_record(const struct stack_copier *copier, const struct thread *thread,
                             uint64_t record)
{
    uint64_t sp = thread->registers.value[copier->recorder->target->arch->sp];
    const struct mapping *stack = maps_find(copier->maps->current, sp);
    return stack && record % 64 == 0 && has_record_above(copier, thread, sp, stack);
}

/*
 * On x86-64, glibc's thread control block has its own address in its first and third words. Where
 * the thread's record lies below it, the block has only the address of a table. That table's first
 * entry points just behind the block, to the first module's thread-local variables.
 */
static bool is_control_block(struct target *target, uint64_t address, const uint64_t words[3])
{
    if (!target->arch->thread_record_below)
        return words[0] == address && words[2] == address;
    uint64_t variables;
    return words[0] && !words[1] &&
           memory_read_u64(&target->memory, words[0] + 2 * sizeof(uint64_t), &variables) &&
           variables > address && variables - address < 64 * KIB;
}

static uint64_t find_control_block(struct target *target, uint64_t robust_list)
{
    uint64_t words[2 * THREAD_RECORD_SIZE / sizeof(uint64_t)];
    uint64_t start = align_down(robust_list, 16);
    if (!target->arch->thread_record_below)
        start -= THREAD_RECORD_SIZE;
    size_t size = target->memory.read(&target->memory, start, words, sizeof(words));
    for (size_t at = 0; at + 3 <= size / sizeof(*words); at += 2)
        if (is_control_block(target, start + at * sizeof(*words), words + at))
            return start + at * sizeof(*words);
    return 0;
}

void recover_thread_pointer(struct stack_copier *copier, struct thread *thread)
{
    // glibc registers the head of a list inside each thread's record.
    uintptr_t head;
    size_t head_size;
    if (thread->thread_pointer ||
        optional_syscall(SYS_get_robust_list, thread->tid, &head, &head_size) < 0 ||
        head < THREAD_RECORD_SIZE)
        return;
    if (copier->robust_list_offset &&
        is_likely_record(copier, thread, head - copier->robust_list_offset)) {
        thread->thread_pointer = head - copier->robust_list_offset;
        return;
    }
    thread->thread_pointer = find_control_block(copier->recorder->target, head);
    if (thread->thread_pointer)
        copier->robust_list_offset = head - thread->thread_pointer;
}

struct address_range top_of_own_stack(struct stack_copier *copier, struct thread *thread,
                                      size_t size)
{
    recover_thread_pointer(copier, thread);
    bool is_leader = thread->tid == copier->recorder->target->identity.pid;
    uint64_t top = is_leader ? copier->main_stack_end : thread->thread_pointer;
    const struct mapping *mapping = maps_find(copier->maps->current, top - 1);
    if (!mapping)
        return (struct address_range){0};
    return (struct address_range){top - MIN(size, top - mapping->start), top};
}
