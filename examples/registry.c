/*
 * A small fiber runtime that publishes its fibers through <stackdump/registry.h>, and a program on
 * it that deadlocks.
 *
 *     cc -g registry.c -o bank && ./bank &
 *     stackdump $!
 */
#include <stackdump/registry.h>

#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define MAX_FIBERS 8

struct lock {
    const char *name;
    uint64_t owner; /* a fiber's ID, or 0 */
};

struct fiber {
    struct stackdump_fiber record;
    uint64_t id;
    void (*body)(void);
    struct lock *wanted;
    int finished;
    ucontext_t context;
    char stack[64 * 1024];
};

static struct stackdump_registry registry;
static struct stackdump_fiber scheduler_record;
static ucontext_t scheduler;
static struct fiber fibers[MAX_FIBERS], *current;
static int fiber_count;

static void suspend(enum stackdump_fiber_state state)
{
    struct fiber *self = current;
    STACKDUMP_FIBER_SUSPEND(&self->record, state);
    swapcontext(&self->context, &scheduler);
    stackdump_fiber_resume(&self->record);
}

static void lock(struct lock *wanted)
{
    while (wanted->owner) {
        current->wanted = wanted;
        stackdump_fiber_wait(&current->record, "lock", wanted, wanted->name, &wanted->owner, 0);
        suspend(STACKDUMP_FIBER_PARKED);
    }
    wanted->owner = current->id;
}

static void unlock(struct lock *held)
{
    held->owner = 0;
    for (struct fiber *fiber = fibers; fiber < fibers + fiber_count; fiber++) {
        if (fiber->wanted == held) {
            fiber->wanted = NULL;
            stackdump_fiber_set_state(&fiber->record, STACKDUMP_FIBER_RUNNABLE);
        }
    }
}

static void fiber_main(void)
{
    stackdump_fiber_resume(&current->record);
    current->body();
    current->finished = 1;
    stackdump_fiber_remove(&registry, &current->record);
}

static void spawn(const char *name, void (*body)(void))
{
    struct fiber *fiber = &fibers[fiber_count++];
    fiber->id = fiber_count;
    fiber->body = body;
    getcontext(&fiber->context);
    fiber->context.uc_stack.ss_sp = fiber->stack;
    fiber->context.uc_stack.ss_size = sizeof(fiber->stack);
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, fiber_main, 0);
    stackdump_fiber_add(&registry, &fiber->record, fiber->id, name, fiber->stack,
                        sizeof(fiber->stack));
}

/* Gives each fiber that can run one turn, and returns how many had one. */
static int run_round(void)
{
    int turns = 0;
    for (current = fibers; current < fibers + fiber_count; current++) {
        if (current->finished || current->wanted)
            continue;
        STACKDUMP_FIBER_SUSPEND(&scheduler_record, STACKDUMP_FIBER_PARKED);
        swapcontext(&scheduler, &current->context);
        stackdump_fiber_resume(&scheduler_record);
        turns++;
    }
    return turns;
}

/* The program. */

static struct lock checking = {"checking", 0}, savings = {"savings", 0};

static void transfer(struct lock *from, struct lock *to)
{
    lock(from);
    suspend(STACKDUMP_FIBER_RUNNABLE);
    lock(to);
    unlock(to);
    unlock(from);
}

static void save(void)
{
    transfer(&checking, &savings);
    puts("saved");
}

static void spend(void)
{
    transfer(&savings, &checking);
    puts("spent");
}

static void console(void)
{
    suspend(STACKDUMP_FIBER_RUNNABLE);
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}

int main(void)
{
    stackdump_registry_open(&registry, "bank");
    stackdump_thread_add(&registry, &scheduler_record, (int32_t)syscall(SYS_gettid));
    spawn("save", save);
    spawn("spend", spend);
    spawn("console", console);
    while (run_round()) {
    }
    stackdump_registry_close(&registry);
    return 0;
}
