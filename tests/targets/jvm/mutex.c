/* The native method of Hangs.java. */
#include <pthread.h>

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int times_locked;

void Java_Hangs_lockMutex(void)
{
    pthread_mutex_lock(&device_lock);
    times_locked++;
}
