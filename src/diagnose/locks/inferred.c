#include "diagnose/locks/inferred.h"

#include "diagnose/locks/lock_call.h"
#include "report/frame_roles.h"
#include "unwind/edges.h"

#define MOST_FRAMES_READ 32

/* Where the frame's machine code starts, or 0. */
static uint64_t function_start(const struct process_dump *dump, uint64_t address)
{
    struct symbol_match function;
    return function_at(dump->unwinder, address, &function) ? function.address : 0;
}

static uint64_t start_of(const struct process_dump *dump, const struct report_frame *frame)
{
    return frame->pc ? function_start(dump, frame->pc - !frame->exact_pc) : 0;
}

static bool waits_on(const struct process_dump *dump, const struct thread *thread, uint64_t address)
{
    return syscall_info(dump->snapshot->arch, thread->syscall.number)->decoder == DECODE_FUTEX &&
           thread->syscall.argument[0] == address;
}

struct suspects {
    const struct thread *last;
    size_t count;
    bool saw_all; /* every stack is whole */
    bool others_sleep;
};

/* `is_inside` is asked once for each thread and lock. */
static struct suspects find_suspects(struct process_dump *dump, const struct futex_wait *futex,
                                     bool (*is_inside)(struct process_dump *, size_t,
                                                       const struct futex_wait *))
{
    const struct suspects *known = hash_map_pointer(&dump->locks.suspects, futex->address);
    if (known)
        return *known;
    struct suspects found = {.saw_all = true, .others_sleep = true};
    for (size_t i = 0; i < dump->snapshot->threads.count; i++) {
        const struct report_stack *stack = dump_stack(dump, i);
        const struct thread *thread = &dump->snapshot->threads.items[i];
        found.saw_all &= stack ? stack->end == END_OUTERMOST : thread->capture == CAPTURE_NO_STACK;
        if (stack && is_inside(dump, i, futex)) {
            found.last = thread;
            found.count++;
        } else if (thread->state != THREAD_ZOMBIE) {
            found.others_sleep &= thread->state == THREAD_SLEEPING;
        }
    }
    hash_map_put(&dump->locks.suspects, futex->address,
                 (uintptr_t)arena_copy(dump->arena, &found, sizeof(found)));
    return found;
}

static bool accuse(struct process_dump *dump, struct waiter *waiter, const struct futex_wait *futex,
                   const struct thread *holder, bool is_proven)
{
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, !is_proven);
    waiter->wait->evidence = (struct evidence){futex->address, futex->expected, sizeof(uint32_t)};
    waiter_set_holder(dump, waiter, holder);
    return true;
}

/* The function that waits also calls the routine, with the address in its frame for a cancellation.
 */
static bool runs_once_routine(struct process_dump *dump, size_t thread,
                              const struct futex_wait *futex)
{
    // A 32-bit program enters the kernel through the vDSO.
    const struct trace *own =
        &dump->tasks->threads.items[futex->thread - dump->snapshot->threads.items].trace;
    size_t size = dump->snapshot->arch->word_size, top = size == sizeof(uint32_t);
    uint64_t once = top < own->frames.count ? function_start(dump, own->frames.items[top].pc) : 0;
    const struct trace *trace = &dump->tasks->threads.items[thread].trace;
    for (size_t i = 1; once && i + 1 < trace->frames.count; i++) {
        const struct trace_frame *frame = &trace->frames.items[i];
        if (frame->logical || frame->pc - once > 4 * KIB ||
            function_start(dump, trace_frame_address(frame)) != once)
            continue;
        uint64_t word = 0;
        for (uint64_t at = frame->sp; at < frame[1].sp && dump_read(dump, at, &word, size);
             at += size)
            if (word == futex->address)
                return true;
    }
    return false;
}

bool infer_once_holder(struct process_dump *dump, struct waiter *waiter,
                       const struct futex_wait *futex)
{
    enum { STATE_BITS = 3, IN_PROGRESS = 1 };
    if ((futex->expected & STATE_BITS) != IN_PROGRESS || !futex->is_private)
        return false;
    struct suspects suspects = find_suspects(dump, futex, runs_once_routine);
    return suspects.count == 1 && accuse(dump, waiter, futex, suspects.last, true);
}

/* The frame that has called __cxa_guard_acquire, or NULL. */
static const struct report_frame *guarded_frame(const struct report_stack *stack)
{
    for (size_t i = 0; i + 1 < MIN(stack->frames.count, MOST_FRAMES_READ); i++)
        if (same_string(stack->frames.items[i].function, "__cxa_guard_acquire"))
            return &stack->frames.items[i + 1];
    return NULL;
}

static bool runs_initializer(struct process_dump *dump, size_t thread,
                             const struct futex_wait *futex)
{
    const struct report_frame *guarded =
        guarded_frame(dump_stack(dump, (size_t)(futex->thread - dump->snapshot->threads.items)));
    const struct report_stack *stack = dump_stack(dump, thread);
    const struct report_frame *waiting =
        waits_on(dump, &dump->snapshot->threads.items[thread], futex->address)
            ? guarded_frame(stack)
            : NULL;
    for (const struct report_frame *frame = waiting ? waiting + 1 : stack->frames.items;
         guarded && frame < stack->frames.items + stack->frames.count; frame++) {
        // A line before the variable's has yet to reach it.
        if (guarded->function
                ? same_string(frame->function, guarded->function) && frame->line >= guarded->line
                : start_of(dump, frame) && start_of(dump, frame) == start_of(dump, guarded))
            return true;
    }
    return false;
}

bool infer_initializer(struct process_dump *dump, struct waiter *waiter,
                       const struct futex_wait *futex)
{
    struct suspects suspects = find_suspects(dump, futex, runs_initializer);
    const struct report_frame *guarded = guarded_frame(dump_stack(dump, (size_t)waiter->thread));
    // Without debug information, an inlined copy of the function cannot be seen.
    return suspects.count == 1 &&
           accuse(dump, waiter, futex, suspects.last, suspects.saw_all && guarded && guarded->line);
}

static bool is_in_allocator(const struct process_dump *dump, const struct report_frame *frame)
{
    return frame->module != NO_MODULE &&
           strstr(path_basename(dump->process->modules.items[frame->module].path), "malloc");
}

bool infer_reentry(struct process_dump *dump, struct waiter *waiter, const struct futex_wait *futex)
{
    const struct report_stack *stack = dump_stack(dump, (size_t)waiter->thread);
    const struct report_frame *signal = stack ? first_signal_frame(stack) : NULL,
                              *top = stack ? stack->frames.items : NULL;
    const struct report_frame *end = stack ? top + stack->frames.count : NULL;
    // Code that was itself waiting when the signal came did not have the lock.
    if (!signal || signal + 1 == end || start_of(dump, signal + 1) == start_of(dump, top))
        return false;
    for (const struct report_frame *inner = top; inner < signal && inner->role != FRAME_OWN;
         inner++)
        for (const struct report_frame *outer = signal + 1; outer < end && outer->role != FRAME_OWN;
             outer++)
            if (inner->module == outer->module &&
                (is_in_allocator(dump, inner) ||
                 (start_of(dump, inner) && start_of(dump, inner) == start_of(dump, outer))))
                return accuse(dump, waiter, futex, futex->thread,
                              dump->snapshot->threads.count == 1);
    return false;
}

static bool signal_saved(struct process_dump *dump, const struct trace_frame *signal,
                         uint64_t value)
{
    const struct arch *arch = dump->snapshot->arch;
    AUTO_FREE(uint8_t) bytes = xmalloc(arch->signal_frame_size);
    struct span frame = {signal->sp, arch->signal_frame_size, bytes};
    struct registers saved;
    return dump_read(dump, frame.start, bytes, frame.size) &&
           arch->decode_signal_frame(frame, &saved) && registers_hold(&saved, value);
}

/* In the C library with the lock's address at hand, and not in the function that waits for it. */
static bool was_interrupted_at_lock(struct process_dump *dump, size_t thread,
                                    const struct futex_wait *futex)
{
    const struct report_stack *stack = dump_stack(dump, thread);
    const struct report_frame *signal = first_signal_frame(stack);
    const struct report_stack *waiting =
        dump_stack(dump, (size_t)(futex->thread - dump->snapshot->threads.items));
    if (!signal || signal == vector_last(&stack->frames) || !frame_may_be_libc(dump, signal + 1) ||
        start_of(dump, signal + 1) == start_of(dump, waiting->frames.items))
        return false;
    VECTOR_EACH (frame, &dump->tasks->threads.items[thread].trace.frames)
        if (frame->signal_frame)
            return signal_saved(dump, frame, futex->address);
    return false;
}

bool infer_interrupted_owner(struct process_dump *dump, struct waiter *waiter,
                             const struct futex_wait *futex)
{
    struct suspects suspects = find_suspects(dump, futex, was_interrupted_at_lock);
    // A thread that runs could be between those two steps itself.
    bool is_proven = suspects.saw_all && suspects.others_sleep && futex->is_private;
    return suspects.count == 1 && (is_proven || suspects.last == futex->thread) &&
           accuse(dump, waiter, futex, suspects.last, is_proven);
}

/* Whether the last call on an rwlock before the frame's own call, in the order of the code, took
 * it. */
static bool frame_holds_for_reading(struct process_dump *dump, uint64_t return_address,
                                    uint64_t lock)
{
    AUTO_FREE(uint8_t) buffer = NULL;
    struct span code = function_code(dump->unwinder, return_address - 1, &buffer);
    struct instruction instruction;
    bool holds = false;
    uint64_t referenced = 0;
    struct registers pages = {0};
    for (uint64_t at = code.start; dump->snapshot->arch->decode(code, at, &instruction) &&
                                   at + instruction.length < return_address;
         at += instruction.length) {
        uint64_t data = instruction_reference(&pages, &instruction);
        if (instruction.flow != FLOW_CALL) {
            referenced = data ?: referenced;
            continue;
        }
        uint64_t callee = unwinder_call_before(dump->unwinder, at + instruction.length).target;
        const char *name = !referenced || referenced == lock ? dump_name_at(dump, callee) : NULL;
        if (string_matches(name, LIST("*pthread_rwlock_*")))
            holds = string_matches(name, LIST("*rdlock"));
        referenced = 0;
    }
    return holds;
}

bool holds_for_reading(struct process_dump *dump, size_t thread, uint64_t lock)
{
    const struct report_stack *stack = dump_stack(dump, thread);
    for (size_t i = 0; stack && i < MIN(stack->frames.count, MOST_FRAMES_READ); i++) {
        const struct report_frame *frame = &stack->frames.items[i];
        if (frame->role <= FRAME_LIBRARY && frame->pc && !frame->inlined &&
            frame_holds_for_reading(dump, frame->pc, lock))
            return true;
    }
    return false;
}
