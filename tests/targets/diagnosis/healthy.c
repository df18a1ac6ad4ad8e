/* Programs that wait all the time and always go on. */
#include "scene.h"

static pthread_mutex_t locks[3];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static FILE *sink;

static void nap(void)
{
    nanosleep(&(struct timespec){0, 100000}, NULL);
}

static void *use_briefly(void *unused)
{
    pthread_mutex_lock(&locks[2]);
    nap();
    pthread_mutex_unlock(&locks[2]);
    return unused;
}

static void use_two_mutexes(unsigned first, unsigned second)
{
    struct timespec soon;
    pthread_mutex_lock(&locks[first]);
    nap();
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_nsec = soon.tv_nsec < 997000000 ? soon.tv_nsec + 2000000 : 0;
    // Against the order, it backs off.
    if (!(first < second ? pthread_mutex_lock(&locks[second])
                         : pthread_mutex_timedlock(&locks[second], &soon)))
        pthread_mutex_unlock(&locks[second]);
    pthread_mutex_unlock(&locks[first]);
}

static void *contend(void *unused)
{
    for (unsigned seed = gettid();;) {
        unsigned choice = (unsigned)rand_r(&seed) >> 4, first = choice / 8 % 3;
        switch (choice % 8) {
        case 0:
            pthread_rwlock_wrlock(&rwlock);
            pthread_join(start_thread("brief", use_briefly, NULL), NULL);
            pthread_rwlock_unlock(&rwlock);
            break;
        case 1:
            pthread_rwlock_rdlock(&rwlock);
            use_briefly(NULL);
            pthread_rwlock_unlock(&rwlock);
            break;
        case 2:
            flockfile(sink);
            use_briefly(NULL);
            funlockfile(sink);
            break;
        case 3:
            pthread_mutex_lock(&locks[first]);
            raise(SIGUSR1);
            pthread_mutex_unlock(&locks[first]);
            break;
        default:
            use_two_mutexes(first, (first + 1 + choice / 32 % 2) % 3);
        }
    }
    return unused;
}

static void nap_in_handler(int signal_number)
{
    (void)signal_number;
    nap();
}

static void contention(void)
{
    sink = fopen("/dev/null", "w");
    handle(SIGUSR1, nap_in_handler);
    for (int i = 0; i < 8; i++)
        start_thread("contender", contend, NULL);
}

static void sample(int signal_number)
{
    (void)signal_number;
    usleep(2000);
}

static void *wait_for_turn(void *unused)
{
    pthread_mutex_lock(&locks[0]);
    return unused;
}

/* A long critical section, which a profiler's handler interrupts again and again. */
static void profiled(void)
{
    handle(SIGUSR1, sample);
    pthread_mutex_lock(&locks[0]);
    start_thread("waiter", wait_for_turn, NULL);
    say_ready();
    for (unsigned seed = 1;;) {
        raise(SIGUSR1);
        usleep(rand_r(&seed) % 16000);
    }
}

static void *hand_over(void *unused)
{
    while (usleep(40000) == 0)
        pthread_mutex_unlock(&locks[0]);
    return unused;
}

/* A mutex that serves as a semaphore, and so names its waiter as its owner. */
static void handover(void)
{
    pthread_mutex_lock(&locks[0]);
    start_thread("producer", hand_over, NULL);
    say_ready();
    for (;;)
        pthread_mutex_lock(&locks[0]);
}

/* Each of the two is nearly always seen reading from the other. */
static void ping_pong(void)
{
    int there[2], back[2];
    char ball = 0;
    CHECK(pipe(there) == 0 && pipe(back) == 0);
    int is_parent = fork() != 0;
    close(is_parent ? there[0] : there[1]);
    close(is_parent ? back[1] : back[0]);
    if (is_parent) {
        say_ready();
        while (write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1)
            nap();
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    while (read(there[0], &ball, 1) == 1) {
        nap();
        CHECK(write(back[1], &ball, 1) == 1);
    }
}

static void *wait_for_work(void *unused)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (;;)
        pthread_cond_wait(&work, &lock);
    return unused;
}

static void pool(void)
{
    for (long count = strtol(variant, NULL, 10); count > 0; count--)
        start_thread("worker", wait_for_work, NULL);
    say_ready();
    getchar();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"contention", contention}, {"ping_pong", ping_pong}, {"profiled", profiled},
        {"handover", handover},     {"pool", pool},           {NULL}};
    return play_scene(scenes, argc, argv);
}
