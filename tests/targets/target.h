/* What the test targets share. For C and C++. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A function that keeps its own frame and name. End it with KEEP_FRAME, or it may tail-call. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define CHECK(condition) check_at(!!(condition), #condition, __LINE__)

static inline void check_at(int holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "target, line %d: %s: %m\n", line, condition);
        _exit(99);
    }
}

/* Lets a test that is not root attach under Yama, and tells it to go on. */
static inline void say_ready(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
}

static inline pthread_t start_thread(const char *name, void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    pthread_setname_np(thread, name);
    return thread;
}
