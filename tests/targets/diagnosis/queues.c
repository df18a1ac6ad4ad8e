/* queues COUNT: that many mutexes side by side, each with its own holder and two waiters. */
#include "scene.h"

static struct {
    _Alignas(64) pthread_mutex_t mutex;
} * locks;
static sem_t held;

static void *hold(void *mutex)
{
    pthread_mutex_lock(mutex);
    sem_post(&held);
    while (sleep(3600) || mutex)
        continue;
    return NULL;
}

static void *queue_up(void *mutex)
{
    pthread_mutex_lock(mutex);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t count = strtoul(argv[1], NULL, 10);
    locks = aligned_alloc(4096, count * sizeof(*locks));
    sem_init(&held, 0, 0);
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_init(&locks[i].mutex, NULL);
        start_thread("holder", hold, &locks[i].mutex);
        await(&held);
        // So the holders are as many threads apart as their locks are bytes.
        for (size_t k = 1; k < sizeof(*locks); k++)
            start_thread("idle", rest_in_thread, NULL);
    }
    for (size_t i = 0; i < 2 * count; i++)
        start_thread("waiter", queue_up, &locks[i % count].mutex);
    say_ready();
    rest();
}
