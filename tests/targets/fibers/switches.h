/*
 * One interface to several ways of switching stacks, chosen with -DSWITCH_...: two well-known ones,
 * and two that are made up here and so are in no table.
 */
#pragma once

#include "target.h"

#include <stdint.h>
#include <string.h>

static void fiber_main(void);

#if defined(SWITCH_UCONTEXT)
#include <ucontext.h>

typedef ucontext_t context;

static void context_make(context *made, char *stack, size_t size)
{
    CHECK(getcontext(made) == 0);
    made->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(made, fiber_main, 0);
}

#ifdef WITHOUT_SWAPCONTEXT
FRAME static void context_switch(context *from, context *to)
{
    volatile int resumed = 0;
    CHECK(getcontext(from) == 0);
    if (!resumed++)
        setcontext(to);
    KEEP_FRAME();
}
#else
#define context_switch swapcontext
#endif

#elif defined(SWITCH_FCONTEXT)
typedef void *context;

struct transfer {
    context from;
    context *store_at;
};

struct transfer jump_fcontext(context to, context *store_at);
context make_fcontext(void *top, size_t size, void (*entry)(struct transfer));

static void enter(struct transfer transfer)
{
    *transfer.store_at = transfer.from;
    fiber_main();
    KEEP_FRAME();
}

static void context_make(context *made, char *stack, size_t size)
{
    *made = make_fcontext(stack + size, size, enter);
}

static inline void context_switch(context *from, context *to)
{
    context taken = *to;
    *to = NULL;
    struct transfer transfer = jump_fcontext(taken, from);
    *transfer.store_at = transfer.from;
}

#elif defined(__aarch64__)
typedef struct {
    void *registers[12];
    void **sp;
} context;

void context_switch(context *from, context *to);

#define PAIRS(operation, base)                                                                     \
    operation " x27, x28, [" base "]; " operation " x19, x20, [" base ", 16]\n" operation          \
              " x21, x22, [" base ", 32]; " operation " x23, x24, [" base ", 48]\n" operation      \
              " x25, x26, [" base ", 64]; " operation " x29, x30, [" base ", 80]\n"

#ifdef SWITCH_IN_RECORD
#define SAVE PAIRS("stp", "x0")
#define RESTORE PAIRS("ldp", "x1")
#else
#define SAVE "sub sp, sp, 112\n" PAIRS("stp", "sp")
#define RESTORE PAIRS("ldp", "sp") "add sp, sp, 112\n"
#endif
__asm__(".pushsection .text\n.globl context_switch\ncontext_switch:\n" SAVE
        "mov x9, sp; str x9, [x0, 96]; ldr x9, [x1, 96]; mov sp, x9\n" RESTORE "ret\n"
        "fiber_start: adr x30, fiber_returned; br x19\n.popsection");

__attribute__((used)) FRAME static void fiber_returned(void)
{
    abort();
}

static void context_make(context *made, char *stack, size_t size)
{
    extern char fiber_start[] __attribute__((visibility("hidden")));
#ifdef SWITCH_IN_RECORD
    void **saved = made->registers;
    made->sp = (void **)(stack + size);
#else
    void **saved = made->sp = (void **)(stack + size) - 14;
#endif
    saved[2] = (void *)fiber_main;
    saved[10] = NULL;
    saved[11] = fiber_start;
}

#else
typedef struct {
    void *registers[6];
    void **sp;
} context;

void context_switch(context *from, context *to);

#ifdef SWITCH_IN_RECORD
enum { WORDS_BELOW_RETURN = 0 };
__asm__(".pushsection .text\n.globl context_switch\ncontext_switch:\n"
        "mov %rbx, (%rdi); mov %rbp, 8(%rdi); mov %r12, 16(%rdi); mov %r13, 24(%rdi)\n"
        "mov %r14, 32(%rdi); mov %r15, 40(%rdi); mov %rsp, 48(%rdi)\n"
        "mov (%rsi), %rbx; mov 8(%rsi), %rbp; mov 16(%rsi), %r12; mov 24(%rsi), %r13\n"
        "mov 32(%rsi), %r14; mov 40(%rsi), %r15; mov 48(%rsi), %rsp; ret\n.popsection");
#else
enum { WORDS_BELOW_RETURN = 7 };
__asm__(".pushsection .text\n.globl context_switch\ncontext_switch:\n"
        "push %r15; push %r13; push %rbx; push %r14; push %rbp; push %r12\n"
        "sub $8, %rsp; stmxcsr (%rsp); mov %rsp, 48(%rdi)\n"
        "mov 48(%rsi), %rsp; add $8, %rsp\n"
        "pop %r12; pop %rbp; pop %r14; pop %rbx; pop %r13; pop %r15; ret\n.popsection");
#endif

FRAME static void fiber_returned(void)
{
    abort();
}

static void context_make(context *made, char *stack, size_t size)
{
    void **top = (void **)(stack + size);
    top[-1] = (void *)fiber_returned;
    top[-2] = (void *)fiber_main;
    made->sp = top - 2 - WORDS_BELOW_RETURN;
}
#endif
