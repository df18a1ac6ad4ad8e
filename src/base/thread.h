/* Helper threads. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* pthread_create, for a thread that takes none of the process's signals. */
static inline bool thread_start(pthread_t *thread, const pthread_attr_t *attributes,
                                void *(*body)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, attributes, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
