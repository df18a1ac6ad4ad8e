/* Threads that sleep in the C library in different ways. */
#include "target.h"

#include <poll.h>
#include <semaphore.h>

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t empty;

#define THREAD(name, call)                                                                         \
    static FRAME void *name(void *unused)                                                          \
    {                                                                                              \
        for (;;)                                                                                   \
            (void)(call);                                                                          \
        return unused;                                                                             \
    }

THREAD(in_mutex, pthread_mutex_lock(&held))
THREAD(in_condition, pthread_cond_wait(&never, &guard))
THREAD(in_semaphore, sem_wait(&empty))
THREAD(in_sleep, sleep(100000))
THREAD(in_poll, poll(NULL, 0, -1))
THREAD(in_stdio, getc(stdin))

int main(void)
{
    CHECK(pthread_mutex_lock(&held) == 0 && sem_init(&empty, 0, 0) == 0);
    start_thread("in_mutex", in_mutex, NULL);
    start_thread("in_condition", in_condition, NULL);
    start_thread("in_semaphore", in_semaphore, NULL);
    start_thread("in_sleep", in_sleep, NULL);
    start_thread("in_poll", in_poll, NULL);
    pthread_t last = start_thread("in_stdio", in_stdio, NULL);
    say_ready();
    pthread_join(last, NULL);
    KEEP_FRAME();
    return 0;
}
