/* A main thread that reads its input, and one more scene for each argument. */
#include "target.h"

#include <string.h>

#define POOL_SIZE 20

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t main_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile int finished;

static FRAME void *lock_both(void *first)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(first == &first_lock ? &second_lock : &first_lock);
    return NULL;
}

static FRAME void *wait_for_main(void *unused)
{
    pthread_mutex_lock(&main_lock);
    pthread_mutex_unlock(&main_lock);
    return unused;
}

static FRAME void *await_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    while (!finished)
        pthread_cond_wait(&work_arrived, &queue_lock);
    return unused;
}

static FRAME void *tick(void *unused)
{
    while (!finished)
        usleep(1000);
    return unused;
}

static FRAME void *spin(void *unused)
{
    while (!finished)
        continue;
    return unused;
}

static FRAME void *smash_stack(void *unused)
{
    void *volatile *frame = __builtin_frame_address(0);
    for (int i = 0; i < 64; i++)
        frame[i] = (void *)0x10;
    while (!finished)
        pause();
    return unused;
}

static void set_scene(const char *name)
{
    if (strcmp(name, "deadlock") == 0) {
        pthread_barrier_init(&both_hold_one, NULL, 2);
        start_thread("left", lock_both, &first_lock);
        start_thread("right", lock_both, &second_lock);
    } else if (strcmp(name, "pool") == 0) {
        for (int i = 0; i < POOL_SIZE; i++)
            start_thread("pool", await_work, NULL);
    } else if (strcmp(name, "blocked") == 0) {
        start_thread(name, wait_for_main, NULL);
    } else if (strcmp(name, "ticker") == 0) {
        start_thread(name, tick, NULL);
    } else if (strcmp(name, "spinner") == 0) {
        start_thread(name, spin, NULL);
    } else {
        CHECK(strcmp(name, "smashed") == 0);
        start_thread(name, smash_stack, NULL);
    }
}

/* Each line of input lets the `blocked` threads end. */
static FRAME void read_input(void)
{
    for (int byte; (byte = getchar()) != EOF;)
        if (byte == '\n')
            pthread_mutex_unlock(&main_lock);
}

int main(int argc, char **argv)
{
    pthread_mutex_lock(&main_lock);
    for (int i = 1; i < argc; i++)
        set_scene(argv[i]);
    say_ready();
    read_input();
    return 0;
}
