/* scripts/demo's patient: two threads take two locks in opposite orders, and a pool sits idle. */
#include "target.h"

#include <dirent.h>
#include <string.h>

enum { WORKERS = 8 };

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile int queued;

FRAME static void add_row(void)
{
    pthread_mutex_lock(&table_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&index_lock);
    KEEP_FRAME();
}

FRAME static void write_index(void)
{
    pthread_mutex_lock(&index_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&table_lock);
    KEEP_FRAME();
}

static void *ingest(void *unused)
{
    add_row();
    return unused;
}

static void *flush(void *unused)
{
    write_index();
    return unused;
}

static void *take_jobs(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    while (!queued)
        pthread_cond_wait(&queue_filled, &queue_lock);
    return unused;
}

static int sleeping_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], stat[256] = "";
        snprintf(path, sizeof(path), "/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (file) {
            count += fgets(stat, sizeof(stat), file) && strstr(stat, ") S ");
            fclose(file);
        }
    }
    closedir(tasks);
    return count;
}

/* The argument is a process that, with its descendants, may trace this one under Yama. */
int main(int argc, char **argv)
{
    if (argc > 1)
        prctl(PR_SET_PTRACER, strtoul(argv[1], NULL, 10));
    pthread_barrier_init(&both_hold_one, NULL, 2);
    start_thread("ingest", ingest, NULL);
    start_thread("flush", flush, NULL);
    for (int i = 0; i < WORKERS; i++)
        start_thread("worker", take_jobs, NULL);
    // A lock word of 2 means that the lock has a waiter.
    while (__atomic_load_n(&table_lock.__data.__lock, __ATOMIC_SEQ_CST) != 2 ||
           __atomic_load_n(&index_lock.__data.__lock, __ATOMIC_SEQ_CST) != 2 ||
           sleeping_threads() < WORKERS + 2)
        usleep(1000);
    puts("ready");
    fflush(stdout);
    pause();
}
