/* For scenes in which a signal must catch the main thread at any instruction. */
#pragma once

#include "scene.h"

#include <sys/time.h>

/* In microseconds. An emulated machine needs longer to get through the handler. */
#ifdef __aarch64__
#define ALARM_PERIOD 20000
#else
#define ALARM_PERIOD 500
#endif

/* Starts a second thread, which gets none of the signals, and then a fast timer. */
static inline void interrupt_main_thread(void (*handler)(int), const char *other_name,
                                         void *(*other_body)(void *))
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    start_thread(other_name, other_body, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    handle(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, ALARM_PERIOD}, {0, ALARM_PERIOD}}, NULL);
}
