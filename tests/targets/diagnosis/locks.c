/* Threads that wait for pthread locks, and for things that only look like them. */
#include "scene.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

pthread_mutex_t table_lock, index_lock, ring_locks[5];
pthread_rwlock_t config_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
pthread_barrier_t all_hold;
sem_t holds, free_slots;

static void init_mutex(pthread_mutex_t *mutex, int shared)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, shared || variant_is("shared"));
    if (variant_is("recursive"))
        pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    if (variant_is("checked"))
        pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    if (variant_is("robust"))
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    if (variant_is("inheriting"))
        pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    CHECK(pthread_mutex_init(mutex, &kind) == 0);
}

static struct timespec in_an_hour(void)
{
    struct timespec when;
    clock_gettime(CLOCK_REALTIME, &when);
    when.tv_sec += 3600;
    return when;
}

static FRAME void *add_row(void *unused)
{
    pthread_mutex_lock(&table_lock);
    sem_post(&holds);
    pthread_barrier_wait(&all_hold);
    pthread_mutex_lock(&index_lock); // add_row blocks
    KEEP_FRAME();
    return unused;
}

static FRAME void *write_index(void *unused)
{
    struct timespec limit = in_an_hour();
    pthread_mutex_lock(&index_lock);
    pthread_barrier_wait(&all_hold);
    if (variant_is("timed"))
        pthread_mutex_timedlock(&table_lock, &limit);
    else
        pthread_mutex_lock(&table_lock);
    KEEP_FRAME();
    return unused;
}

static FRAME void *take(void *mutex)
{
    pthread_mutex_lock(mutex);
    KEEP_FRAME();
    return NULL;
}

static void opposite_order(void)
{
    pthread_barrier_init(&all_hold, NULL, 2);
    start_thread("ingest", add_row, NULL);
    start_thread("flush", write_index, NULL);
    await(&holds);
    if (!variant_is("inheriting"))
        start_thread("query", take, &table_lock);
}

static FRAME void *take_two(void *first)
{
    pthread_mutex_t *mine = first;
    pthread_mutex_lock(mine);
    pthread_barrier_wait(&all_hold);
    return take(&ring_locks[(mine - ring_locks + 1) % 5]);
}

static void ring(void)
{
    pthread_barrier_init(&all_hold, NULL, 5);
    for (int i = 0; i < 5; i++)
        start_thread("ring", take_two, &ring_locks[i]);
}

static void *take_twice(void *mutex)
{
    take(mutex);
    return take(mutex);
}

static void relock(void)
{
    start_thread("twice", take_twice, &table_lock);
}

static void many_cycles(void)
{
    static pthread_mutex_t locks[1010];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_setattr_default_np(&small);
    for (size_t i = 1; i < sizeof(locks) / sizeof(*locks); i++)
        start_thread("twice", take_twice, &locks[i]);
    say_ready();
    take_twice(locks);
}

static void two_cycles(void)
{
    opposite_order();
    start_thread("twice", take_twice, ring_locks);
}

static FRAME void *use_config(void *writes)
{
    if (writes)
        pthread_rwlock_wrlock(&config_lock);
    else
        pthread_rwlock_rdlock(&config_lock);
    KEEP_FRAME();
    return NULL;
}

static void rwlock_and_join(void)
{
    pthread_rwlock_wrlock(&config_lock);
    pthread_t reader = start_thread("reader", use_config, NULL);
    start_thread("writer", use_config, "");
    say_ready();
    pthread_join(reader, NULL);
}

static void read_held(void)
{
    pthread_rwlock_rdlock(&config_lock);
    start_thread("writer", use_config, "");
}

static void owner_exited(void)
{
    pthread_join(start_thread("owner", take, &table_lock), NULL);
    pthread_t waiter = start_thread("waiter", take, &table_lock);
    say_ready();
    pthread_join(waiter, NULL);
}

static void main_exited(void)
{
    take(&table_lock);
    start_thread("waiter", take, &table_lock);
    say_ready();
    pthread_exit(NULL);
}

static void *take_and_rest(void *mutex)
{
    take(mutex);
    sem_post(&holds);
    rest();
}

static void held(void)
{
    start_thread("owner", take_and_rest, &table_lock);
    await(&holds);
    start_thread("waiter", take, &table_lock);
}

/* The child inherits a lock without its owner, or with the owner under a new ID. */
static void forked(void)
{
    if (variant_is("own")) {
        take(&table_lock);
    } else {
        start_thread("owner", take_and_rest, &table_lock);
        await(&holds);
    }
    if (fork())
        rest();
    if (variant_is("own")) {
        start_thread("waiter", take, &table_lock);
        return;
    }
    say_ready();
    take(&table_lock);
}

static void across_processes(void)
{
    struct {
        pthread_mutex_t locks[2];
        sem_t child_holds;
    } *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    init_mutex(&shared->locks[0], 1);
    init_mutex(&shared->locks[1], 1);
    sem_init(&shared->child_holds, 1, 0);
    take(&shared->locks[0]);
    if (!fork()) {
        take(&shared->locks[1]);
        sem_post(&shared->child_holds);
        if (!variant_is("exits"))
            take(&shared->locks[0]);
        _exit(0);
    }
    await(&shared->child_holds);
    if (variant_is("exits"))
        wait(NULL);
    say_ready();
    take(&shared->locks[1]);
}

static FRAME void park(int signal_number)
{
    (void)signal_number;
    sem_post(&holds);
    while (variant_is("polling"))
        usleep(1000);
    rest();
}

static FRAME void *hold_and_suspend(void *unused)
{
    take(&table_lock);
    if (variant_is("vfork")) {
        sem_post(&holds);
        if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
            rest();   // NOLINT(clang-analyzer-unix.Vfork)
    }
    raise(SIGUSR1);
    KEEP_FRAME();
    return unused;
}

static void suspended(void)
{
    handle(SIGUSR1, park);
    start_thread("owner", hold_and_suspend, NULL);
    await(&holds);
    pthread_t waiter = start_thread("waiter", take, &table_lock);
    say_ready();
    pthread_join(waiter, NULL);
}

static void *wait_for_work(void *unused)
{
    pthread_mutex_lock(&table_lock);
    sem_post(&holds);
    pthread_cond_wait(&work_ready, &table_lock);
    return unused;
}

static void *wait_for_slot(void *unused)
{
    await(&free_slots);
    return unused;
}

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&all_hold);
    return unused;
}

static void events(void)
{
    pthread_barrier_init(&all_hold, NULL, 2);
    start_thread("condition", wait_for_work, NULL);
    start_thread("semaphore", wait_for_slot, NULL);
    start_thread("barrier", wait_for_all, NULL);
}

static void signalled_under_lock(void)
{
    pthread_t worker = start_thread("worker", wait_for_work, NULL);
    await(&holds);
    if (variant_is("broadcast")) {
        start_thread("other", wait_for_work, NULL);
        await(&holds);
    }
    take(&table_lock);
    (variant_is("broadcast") ? pthread_cond_broadcast : pthread_cond_signal)(&work_ready);
    say_ready();
    pthread_join(worker, NULL);
}

/* A runtime's own futex, among words that would pass for a mutex that this thread holds. */
static void *wait_on_lookalike(void *owner)
{
    enum { WAIT_PRIVATE = 128 };
    _Alignas(8) uint32_t words[10] = {2, 0, owner ? 4000000 : syscall(SYS_gettid), 1};
    for (;;)
        syscall(SYS_futex, words, WAIT_PRIVATE, 2, NULL);
    return NULL;
}

static void lookalike(void)
{
    start_thread("own", wait_on_lookalike, NULL);
    start_thread("gone", wait_on_lookalike, "");
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"opposite_order", opposite_order},
        {"ring", ring},
        {"relock", relock},
        {"two_cycles", two_cycles},
        {"many_cycles", many_cycles},
        {"rwlock_and_join", rwlock_and_join},
        {"read_held", read_held},
        {"owner_exited", owner_exited},
        {"main_exited", main_exited},
        {"held", held},
        {"forked", forked},
        {"across_processes", across_processes},
        {"suspended", suspended},
        {"events", events},
        {"signalled_under_lock", signalled_under_lock},
        {"lookalike", lookalike},
        {NULL},
    };
    variant = argc > 2 ? argv[2] : "";
    init_mutex(&table_lock, 0);
    init_mutex(&index_lock, 0);
    sem_init(&holds, 0, 0);
    sem_init(&free_slots, 0, 0);
    return play_scene(scenes, argc, argv);
}
