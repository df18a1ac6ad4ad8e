/*
 * half_locked relock|suspend mutex|stream: a signal comes while glibc's lock is taken and has no
 * owner on record. The handler then asks for that lock, or sleeps while another thread does.
 */
#include "alarms.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static FILE *stream;
static sem_t caught;
static int relocks;

FRAME static void use_lock(void)
{
    if (stream) {
        fputs("x", stream);
    } else {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    KEEP_FRAME();
}

static int is_half_locked(void)
{
    if (!stream)
        return mutex.__data.__lock && !mutex.__data.__owner;
    const struct {
        int word, count;
        void *owner;
    } *lock = (void *)stream->_lock;
    return lock->word && !lock->owner;
}

static void on_tick(int number)
{
    (void)number;
    if (!is_half_locked())
        return;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    if (relocks)
        use_lock();
    sem_post(&caught);
    rest();
}

static void *wait_for_lock(void *unused)
{
    await(&caught);
    use_lock();
    return unused;
}

static void suspend(void)
{
    CHECK(sem_init(&caught, 0, 0) == 0);
    CHECK(!variant_is("stream") || (stream = fopen("/dev/null", "w")));
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    interrupt_main_thread(on_tick, "waiter", wait_for_lock);
    for (;;)
        use_lock();
}

static void relock(void)
{
    relocks = 1;
    suspend();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"relock", relock}, {"suspend", suspend}, {NULL}};
    return play_scene(scenes, argc, argv);
}
