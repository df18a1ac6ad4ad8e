/* The lock of a glibc malloc arena. It records no owner, so the holder is inferred from stacks. */
#include "diagnose/locks/libc_locks.h"
#include "report/frame_roles.h"

#define MAX_ARENAS 4096
#define FIRST_LINK_WORD 256
#define LAST_LINK_WORD 276

struct malloc_arena {
    const struct thread *holder; /* or NULL */
};

static const char *const locking_functions[] = {
    "malloc",   "malloc2",     "calloc",       "realloc",       "free",           "cfree",
    "memalign", "valloc",      "pvalloc",      "aligned_alloc", "mallinfo",       "mallinfo2",
    "mallopt",  "malloc_info", "malloc_stats", "malloc_trim",   "posix_memalign", "int_malloc",
    "int_free", "int_realloc", "int_memalign", "sysmalloc",     "fork",           NULL,
};

/* The lock is an arena's first field, and the arenas form a ring. */
static bool is_arena(struct process_dump *dump, uint64_t address)
{
    // The link follows 254 words of bins. What else comes before it depends on the release.
    size_t word = dump->snapshot->arch->word_size;
    for (size_t link = FIRST_LINK_WORD; link <= LAST_LINK_WORD; link++) {
        uint64_t at = address;
        for (size_t steps = 0; steps < MAX_ARENAS; steps++) {
            if (!dump_read(dump, at + link * word, &at, word) || !at)
                break;
            if (at == address)
                return true;
        }
    }
    return false;
}

/*
 * Whether the stack has a call into the allocator that is not itself waiting for a lock. A signal
 * frame starts afresh, since the handler may wait while the code that it interrupted holds.
 */
static bool is_inside_allocator(const struct process_dump *dump, const struct report_stack *stack)
{
    bool waits = false, called_wait = false;
    VECTOR_EACH (frame, &stack->frames) {
        const char *name = libc_public_name(frame->function);
        if (frame->signal_frame || !frame_may_be_libc(dump, frame)) {
            waits = called_wait = false;
        } else if (starts_with(name, "lll_lock_wait_private")) {
            called_wait = true;
        } else if (string_in(name, locking_functions)) {
            waits |= called_wait;
            if (!waits)
                return true;
        }
    }
    return false;
}

static bool mentions(const struct thread *thread, uint64_t address, size_t size)
{
    return registers_hold(&thread->registers, address) ||
           (thread->stack.size && memmem(thread->stack.bytes, thread->stack.size, &address, size));
}

static const struct thread *infer_holder(struct process_dump *dump, uint64_t address)
{
    const struct thread *inside = NULL, *mentioning = NULL;
    size_t inside_count = 0, mentioning_count = 0;
    for (size_t i = 0; i < dump->snapshot->threads.count; i++) {
        const struct report_stack *stack = dump_stack(dump, i);
        if (!stack || !is_inside_allocator(dump, stack))
            continue;
        inside = &dump->snapshot->threads.items[i];
        inside_count++;
        if (mentions(inside, address, dump->snapshot->arch->word_size)) {
            mentioning = inside;
            mentioning_count++;
        }
    }
    return inside_count == 1 ? inside : mentioning_count == 1 ? mentioning : NULL;
}

/* The allocator never sleeps with its lock, so a thread that is asleep in its own code has none. */
static bool all_others_wait(const struct process_dump *dump, const struct thread *suspect)
{
    for (size_t i = 0; i < dump->snapshot->threads.count; i++) {
        const struct thread *thread = &dump->snapshot->threads.items[i];
        const struct report_stack *stack = dump_stack(dump, i);
        if (thread != suspect && thread->state != THREAD_ZOMBIE &&
            (thread->state != THREAD_SLEEPING || !stack || stack->end != END_OUTERMOST ||
             first_signal_frame(stack) || is_inside_allocator(dump, stack)))
            return false;
    }
    return true;
}

bool describe_malloc_arena(struct process_dump *dump, struct waiter *waiter,
                           const struct futex_wait *futex)
{
    uint64_t address = futex->address;
    struct malloc_arena *arena = hash_map_pointer(&dump->locks.arenas, address);
    if (!hash_map_find(&dump->locks.arenas, address)) {
        if (is_arena(dump, address)) {
            arena = arena_alloc(dump->arena, sizeof(*arena));
            arena->holder = infer_holder(dump, address);
        }
        hash_map_put(&dump->locks.arenas, address, (uintptr_t)arena);
    }
    if (!arena)
        return false;

    struct wait *wait = waiter->wait;

    // The others are at the start of their heaps.
    wait->object = module_set_find(dump->modules, address) ? "main_arena" : NULL;
    wait_set(wait, WAIT_LOCK, "malloc_arena",
             wait->object ? "waiting for the malloc lock of {name}"
                          : "waiting for the malloc lock of arena {name}");
    uint32_t word;
    if (arena->holder && dump_read(dump, address, &word, sizeof(word)) && word) {
        wait_may_end(waiter->wait, BY_UNNAMED_TASK,
                     arena->holder != futex->thread || !all_others_wait(dump, futex->thread));
        waiter->wait->evidence = (struct evidence){address, word, sizeof(word)};
        waiter_set_holder(dump, waiter, arena->holder);
    }
    return true;
}
