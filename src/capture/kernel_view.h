/*
 * Threads as the kernel's own records show them, through a BPF iterator. It wakes nobody, has all
 * of a sleeper's registers, and is twenty times faster than /proc. It takes Linux 6.1 and root.
 */
#pragma once

#include "target/target.h"

/* The iterator writes these, and reads the thread's fields in this order. */
struct kernel_thread {
    uint64_t arrivals; /* these two are /proc's counters */
    uint64_t cpu_ns;
    uint32_t state;
    uint32_t on_cpu;
    uint32_t flags;
    uint32_t cpu;
    int32_t tid; /* in the machine's first PID namespace */
    uint32_t blocked_signals;
    int64_t last_run; /* on its CPU's clock */
    uint64_t thread_pointer;
    char name[16];
    uint64_t regset[36]; /* struct pt_regs, which starts as an NT_PRSTATUS does */
};

/* Whether the view can be had. The first call loads the iterator for good, in a few milliseconds.
 */
bool kernel_view_is_available(const struct arch *arch);

/* Calls `visit` on each thread. False if there is no view, or its IDs are not ours. */
bool kernel_view_process(const struct target *target,
                         void (*visit)(const struct kernel_thread *thread, void *argument),
                         void *argument);
bool kernel_view_thread(const struct target *target, pid_t tid, struct kernel_thread *thread);

/* Whether it is in an ordinary interruptible sleep. */
bool kernel_thread_sleeps(const struct kernel_thread *thread);
/* They are true only of a thread that is off its CPU. */
struct cpu_state kernel_thread_registers(const struct kernel_thread *thread,
                                         const struct arch *arch);
