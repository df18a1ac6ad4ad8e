/*
 * Publishes a program's fibers to stackdump. Header only, for C and C++, with GCC or Clang. It
 * links nothing, allocates nothing, makes no system call, and survives stripping.
 *
 *     stackdump_registry_open(&registry, "myruntime");              once for each scheduler
 *     stackdump_fiber_add(&registry, &f->record, id, name, stack, size);
 *     stackdump_fiber_resume(&f->record);                           as a new fiber's first act
 *
 *     STACKDUMP_FIBER_SUSPEND(&f->record, STACKDUMP_FIBER_PARKED);  around every switch
 *     swapcontext(&f->context, &scheduler);
 *     stackdump_fiber_resume(&f->record);
 *
 *     stackdump_fiber_remove(&registry, &f->record);                before the stack is freed
 *
 * The stores are ordered so that the records are valid at whichever instruction the program is
 * stopped. Strings are borrowed, and must last while they are published. Use the functions rather
 * than the fields: later versions add fields at the ends of the structs, and stackdump reads
 * programs built with any version.
 */
#ifndef STACKDUMP_REGISTRY_H
#define STACKDUMP_REGISTRY_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

enum stackdump_fiber_state {
    STACKDUMP_FIBER_NEW = 1,
    STACKDUMP_FIBER_RUNNING = 2,
    STACKDUMP_FIBER_RUNNABLE = 3,
    STACKDUMP_FIBER_PARKED = 4,
    STACKDUMP_FIBER_DONE = 5,
    STACKDUMP_FIBER_FAILED = 6
};

enum stackdump_wait_flags {
    /* The wait can end without the holder: by a timeout, say. It is then no certain deadlock. */
    STACKDUMP_WAIT_TIMED = 1,
    /* The holder is a thread's ID, as gettid gives it, and not a fiber's. */
    STACKDUMP_WAIT_FOR_THREAD = 2
};

/* One fiber, or one thread's own stack. Embed it in the runtime's own struct. */
struct stackdump_fiber {
    struct stackdump_fiber *next;
    struct stackdump_fiber *previous;
    uint64_t id;
    const char *name;
    uint32_t state;
    int32_t thread; /* not 0: this is that thread's own stack */
    const void *stack;
    uint64_t stack_size;
    uint64_t pc;
    uint64_t sp; /* 0 while pc and fp mean nothing */
    uint64_t fp;
    const char *wait_kind; /* NULL while the other wait fields mean nothing */
    const void *wait_object;
    const char *wait_name;
    const uint64_t *wait_holder;
    uint64_t wait_flags;
};

/* A list of fibers. */
struct stackdump_registry {
    uint32_t size;
    uint32_t fiber_size;
    struct stackdump_registry *next;
    const char *runtime;
    struct stackdump_fiber *first;
};

/* Each executable or shared library has one, and an ELF note with the distance to it. */
struct stackdump_root {
    struct stackdump_registry *first;
    uint64_t lock;
};

#define STACKDUMP_NOTE_NAME "stackdump"
#define STACKDUMP_NOTE_ROOT 1

/* Define this to get the layouts alone, as a reader of registries would. */
#ifndef STACKDUMP_REGISTRY_LAYOUT_ONLY

extern struct stackdump_root stackdump_root_ __attribute__((visibility("hidden")));

/* Defined in assembly, where link-time optimization cannot part the root from its note. */
__asm__(".ifndef stackdump_root_\n"
        ".pushsection .bss.stackdump_root_, \"aw\", %nobits\n"
        ".weak stackdump_root_\n"
        ".hidden stackdump_root_\n"
        ".balign 8\n"
        "stackdump_root_: .zero 16\n"
        ".popsection\n"
        ".pushsection .note.stackdump, \"a\", %note\n"
        ".balign 4\n"
        ".long 10, 8, 1\n"
        ".asciz \"stackdump\"\n"
        ".balign 4\n"
        ".quad stackdump_root_ - .\n"
        ".popsection\n"
        ".endif\n");

/* After every store before it, and before every store after it. */
#define STACKDUMP_STORE_(field, value)                                                             \
    do {                                                                                           \
        __atomic_store_n(&(field), value, __ATOMIC_RELEASE);                                       \
        __atomic_signal_fence(__ATOMIC_SEQ_CST);                                                   \
    } while (0)

static inline void stackdump_root_lock_(void)
{
    while (__atomic_exchange_n(&stackdump_root_.lock, 1, __ATOMIC_ACQUIRE)) {
    }
}

/*
 * Publishes an empty registry. `runtime` labels its fibers in reports. Any thread may open one at
 * any time. The caller keeps additions to and removals from one registry from overlapping: by
 * having one for each thread, or with a lock of its own.
 */
static inline void stackdump_registry_open(struct stackdump_registry *registry, const char *runtime)
{
    memset(registry, 0, sizeof(*registry));
    registry->size = sizeof(struct stackdump_registry);
    registry->fiber_size = sizeof(struct stackdump_fiber);
    registry->runtime = runtime;
    stackdump_root_lock_();
    registry->next = stackdump_root_.first;
    STACKDUMP_STORE_(stackdump_root_.first, registry);
    STACKDUMP_STORE_(stackdump_root_.lock, 0);
}

/* Withdraws it with all its fibers. Call it from the executable or library that opened it. */
static inline void stackdump_registry_close(struct stackdump_registry *registry)
{
    struct stackdump_registry **link = &stackdump_root_.first;
    stackdump_root_lock_();
    while (*link && *link != registry)
        link = &(*link)->next;
    if (*link)
        STACKDUMP_STORE_(*link, registry->next);
    STACKDUMP_STORE_(stackdump_root_.lock, 0);
}

static inline void stackdump_link_(struct stackdump_registry *registry,
                                   struct stackdump_fiber *fiber)
{
    fiber->next = registry->first;
    if (fiber->next)
        fiber->next->previous = fiber;
    STACKDUMP_STORE_(registry->first, fiber);
}

/*
 * Publishes a fiber that has not started. `id` is not 0, and is unique among its runtime's fibers.
 * `name` may be NULL. `stack` is the lowest address of its stack.
 */
static inline void stackdump_fiber_add(struct stackdump_registry *registry,
                                       struct stackdump_fiber *fiber, uint64_t id, const char *name,
                                       const void *stack, size_t stack_size)
{
    memset(fiber, 0, sizeof(*fiber));
    fiber->id = id;
    fiber->name = name;
    fiber->state = STACKDUMP_FIBER_NEW;
    fiber->stack = stack;
    fiber->stack_size = stack_size;
    stackdump_link_(registry, fiber);
}

/*
 * Optional: publishes the stack of the thread with this ID (from gettid), so that it is shown while
 * the thread runs a fiber. Suspend, resume and remove the record as if it were a fiber.
 */
static inline void stackdump_thread_add(struct stackdump_registry *registry,
                                        struct stackdump_fiber *record, int32_t thread)
{
    memset(record, 0, sizeof(*record));
    record->state = STACKDUMP_FIBER_RUNNING;
    record->thread = thread;
    stackdump_link_(registry, record);
}

/* Afterwards the record, the name and the stack may be freed or reused. */
static inline void stackdump_fiber_remove(struct stackdump_registry *registry,
                                          struct stackdump_fiber *fiber)
{
    if (fiber->next)
        fiber->next->previous = fiber->previous;
    if (fiber->previous)
        STACKDUMP_STORE_(fiber->previous->next, fiber->next);
    else
        STACKDUMP_STORE_(registry->first, fiber->next);
}

static inline void stackdump_fiber_set_name(struct stackdump_fiber *fiber, const char *name)
{
    STACKDUMP_STORE_(fiber->name, name);
}

/* From any thread: RUNNABLE when it is woken, DONE or FAILED when it ends. */
static inline void stackdump_fiber_set_state(struct stackdump_fiber *fiber,
                                             enum stackdump_fiber_state state)
{
    STACKDUMP_STORE_(fiber->state, state);
}

/*
 * Says what the fiber is about to park for. It is shown while the fiber is PARKED, and withdrawn by
 * stackdump_fiber_resume. `kind` is a word such as "mutex"; the other pointers may be NULL.
 *
 * `holder` points to a word that holds the ID of the only fiber that can end the wait, or 0: as a
 * rule the lock's owner field. It is read at the time of the dump, so it stays right as the lock
 * changes hands. A cycle of holders is reported as a deadlock.
 */
static inline void stackdump_fiber_wait(struct stackdump_fiber *fiber, const char *kind,
                                        const void *object, const char *object_name,
                                        const uint64_t *holder, unsigned flags)
{
    STACKDUMP_STORE_(fiber->wait_kind, NULL);
    fiber->wait_object = object;
    fiber->wait_name = object_name;
    fiber->wait_holder = holder;
    fiber->wait_flags = flags;
    STACKDUMP_STORE_(fiber->wait_kind, kind);
}

#if defined(__x86_64__) && !defined(__ILP32__)
#define STACKDUMP_SAVE_CONTEXT_(fiber)                                                             \
    __asm__ __volatile__("{leaq 0(%%rip), %%rax|lea rax, [rip]}\n\t"                               \
                         "{movq %%rax, %0|mov %0, rax}\n\t"                                        \
                         "{movq %%rbp, %1|mov %1, rbp}\n\t"                                        \
                         "{movq %%rsp, %2|mov %2, rsp}"                                            \
                         : "=m"((fiber)->pc), "=m"((fiber)->fp), "=m"((fiber)->sp)                 \
                         :                                                                         \
                         : "rax", "memory")
#elif defined(__aarch64__) && !defined(__ILP32__)
/* Naming x30 makes the function store its return address first. */
#define STACKDUMP_SAVE_CONTEXT_(fiber)                                                             \
    __asm__ __volatile__(                                                                          \
        "adr x30, 1f\n1:\tstr x30, %0\n\tstr x29, %1\n\tmov x30, sp\n\tstr x30, %2"                \
        : "=Q"((fiber)->pc), "=Q"((fiber)->fp), "=Q"((fiber)->sp)                                  \
        :                                                                                          \
        : "x30", "memory")
#else
#define STACKDUMP_SAVE_CONTEXT_(fiber) ((void)0)
#endif

/*
 * Saves where the running fiber stands, whichever way it then switches. `state` is PARKED, or
 * RUNNABLE for a yield. The function that uses it must not return before stackdump_fiber_resume.
 */
#define STACKDUMP_FIBER_SUSPEND(fiber, state)                                                      \
    do {                                                                                           \
        struct stackdump_fiber *stackdump_suspended_ = (fiber);                                    \
        STACKDUMP_SAVE_CONTEXT_(stackdump_suspended_);                                             \
        stackdump_fiber_set_state(stackdump_suspended_, state);                                    \
    } while (0)

/* Call it on the fiber's own stack: when the switch returns, and when the fiber starts. */
static inline void stackdump_fiber_resume(struct stackdump_fiber *fiber)
{
    stackdump_fiber_set_state(fiber, STACKDUMP_FIBER_RUNNING);
    STACKDUMP_STORE_(fiber->wait_kind, NULL);
    STACKDUMP_STORE_(fiber->sp, 0);
}

#endif /* STACKDUMP_REGISTRY_LAYOUT_ONLY */

#ifdef __cplusplus
}
#endif

#endif
