/*
 * Fibers in registries: `published SCENE [COUNT]`. It is also built as C++ and as a library. After
 * "ready", the main thread sleeps.
 */
#include "target.h"

#include <stackdump/registry.h>

#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define STACK_SIZE 16384
#define SCHEDULERS 2
#define FIBERS_EACH 8

struct scheduler {
    struct stackdump_registry registry;
    struct stackdump_fiber own;
    ucontext_t context;
};

struct fiber {
    struct stackdump_fiber record;
    struct scheduler *scheduler;
    void (*body)(struct fiber *);
    ucontext_t context;
    char stack[STACK_SIZE];
};

static __thread struct fiber *entering;
static pthread_barrier_t started;

static FRAME void park(struct fiber *self)
{
    STACKDUMP_FIBER_SUSPEND(&self->record, STACKDUMP_FIBER_PARKED);
    swapcontext(&self->context, &self->scheduler->context);
    stackdump_fiber_resume(&self->record);
}

static FRAME void enter(struct fiber *fiber)
{
    struct scheduler *scheduler = fiber->scheduler;
    entering = fiber;
    STACKDUMP_FIBER_SUSPEND(&scheduler->own, STACKDUMP_FIBER_PARKED);
    swapcontext(&scheduler->context, &fiber->context);
    stackdump_fiber_resume(&scheduler->own);
}

static FRAME void fiber_main(void)
{
    struct fiber *self = entering;
    stackdump_fiber_resume(&self->record);
    self->body(self);
    KEEP_FRAME();
}

static FRAME void idle(struct fiber *self)
{
    for (;;)
        park(self);
}

static struct scheduler *new_scheduler(const char *runtime)
{
    struct scheduler *scheduler = (struct scheduler *)calloc(1, sizeof(*scheduler));
    stackdump_registry_open(&scheduler->registry, runtime);
    stackdump_thread_add(&scheduler->registry, &scheduler->own, gettid());
    return scheduler;
}

static struct fiber *spawn(struct scheduler *scheduler, uint64_t id, const char *name,
                           void (*body)(struct fiber *))
{
    struct fiber *fiber = (struct fiber *)malloc(sizeof(*fiber));
    fiber->scheduler = scheduler;
    fiber->body = body;
    getcontext(&fiber->context);
    fiber->context.uc_stack.ss_sp = fiber->stack;
    fiber->context.uc_stack.ss_size = STACK_SIZE;
    fiber->context.uc_link = &scheduler->context;
    makecontext(&fiber->context, fiber_main, 0);
    stackdump_fiber_add(&scheduler->registry, &fiber->record, id, name, fiber->stack, STACK_SIZE);
    return fiber;
}

static struct fiber *spawn_parked(struct scheduler *scheduler, uint64_t id, const char *name)
{
    struct fiber *fiber = spawn(scheduler, id, name, idle);
    enter(fiber);
    return fiber;
}

static void destroy(struct fiber *fiber)
{
    stackdump_fiber_remove(&fiber->scheduler->registry, &fiber->record);
    memset(fiber, 0xdd, sizeof(*fiber));
    KEEP_FRAME();
    free(fiber);
}

static void make_states(struct scheduler *scheduler)
{
    static uint64_t holder = 1, thread_holder;
    thread_holder = gettid();
    spawn_parked(scheduler, 1, "parked");
    spawn(scheduler, 2, "new", idle);
    stackdump_fiber_set_state(&spawn_parked(scheduler, 3, "woken")->record,
                              STACKDUMP_FIBER_RUNNABLE);
    stackdump_fiber_set_state(&spawn_parked(scheduler, 4, "done")->record, STACKDUMP_FIBER_DONE);
    destroy(spawn_parked(scheduler, 5, "removed"));
    stackdump_fiber_wait(&spawn_parked(scheduler, 6, "timed")->record, "gate", &holder, "north",
                         &holder, STACKDUMP_WAIT_TIMED);
    stackdump_fiber_wait(&spawn_parked(scheduler, 7, "joiner")->record, "join", NULL, NULL,
                         &thread_holder, STACKDUMP_WAIT_FOR_THREAD);

    struct scheduler *other = new_scheduler("other");
    spawn_parked(other, 1, "same id");
    struct scheduler *closed = new_scheduler("closed");
    spawn_parked(closed, 9, "withdrawn");
    stackdump_registry_close(&closed->registry);
}

/* The list runs 3, 2, 1, and the damage is at 2. */
static void make_damage(struct scheduler *scheduler, const char *damage)
{
    spawn_parked(scheduler, 1, "first");
    struct stackdump_fiber *middle = &spawn_parked(scheduler, 2, "second")->record;
    struct stackdump_fiber *head = &spawn_parked(scheduler, 3, "third")->record;
    if (!strcmp(damage, "cycle"))
        middle->next = head;
    else if (!strcmp(damage, "wild-link"))
        middle->next = (struct stackdump_fiber *)0x1000;
    else if (!strcmp(damage, "overwritten"))
        memset(middle, 0xdd, sizeof(*middle));
    else if (!strcmp(damage, "wild-sp"))
        middle->sp = 8;
    else if (!strcmp(damage, "registry-cycle"))
        scheduler->registry.next = &scheduler->registry;
    else
        CHECK(!"a known scene");
}

/* Half of the fibers last, and the others are replaced after each turn. */
static void *churn(void *argument)
{
    uint64_t id = (uintptr_t)argument << 32;
    struct scheduler *scheduler = new_scheduler("test");
    struct fiber *fibers[FIBERS_EACH];
    for (int i = 0; i < FIBERS_EACH; i++)
        fibers[i] = spawn_parked(scheduler, ++id, i % 2 ? "passing" : "lasting");
    pthread_barrier_wait(&started);
    for (int i = 0;; i = (i + 1) % FIBERS_EACH) {
        enter(fibers[i]);
        if (i % 2) {
            destroy(fibers[i]);
            fibers[i] = spawn(scheduler, ++id, "passing", idle);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (!strcmp(argv[1], "states")) {
        make_states(new_scheduler("test"));
    } else if (!strcmp(argv[1], "many")) {
        struct scheduler *scheduler = new_scheduler("test");
        for (long id = strtol(argv[2], NULL, 10); id > 0; id--)
            spawn_parked(scheduler, id, "worker");
    } else if (!strcmp(argv[1], "churn")) {
        pthread_barrier_init(&started, NULL, SCHEDULERS + 1);
        for (uintptr_t i = 1; i <= SCHEDULERS; i++)
            start_thread("scheduler", churn, (void *)i);
        pthread_barrier_wait(&started);
    } else if (!strcmp(argv[1], "stop")) {
        struct fiber *fiber = spawn_parked(new_scheduler("test"), 1, "worker");
        say_ready();
        raise(SIGSTOP);
        enter(fiber);
    } else {
        make_damage(new_scheduler("test"), argv[1]);
    }
    say_ready();
    for (;;)
        pause();
}
