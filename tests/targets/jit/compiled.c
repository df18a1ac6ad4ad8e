/* The code that jit_host.c loads. It needs no relocation, and has no frame pointer. */
typedef void callback(void);

static inline __attribute__((always_inline)) void jit_inlined(callback *block)
{
    block(); // line: jit_inlined
    __asm__ volatile("" ::: "memory");
}

__attribute__((noinline)) static void jit_inner(callback *block)
{
    volatile char padding[200];
    padding[0] = 0;
    jit_inlined(block); // line: jit_inner
    padding[1] = padding[0];
}

void jit_outer(callback *block);

void jit_outer(callback *block)
{
    jit_inner(block); // line: jit_outer
    __asm__ volatile("" ::: "memory");
}
