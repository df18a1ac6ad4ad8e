/* unowned SCENE [VARIANT]: hangs on locks that record no owner, and healthy programs that look so.
 */
#include "alarms.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

static pthread_mutex_t conf_lock = PTHREAD_MUTEX_INITIALIZER, batons[2];
static pthread_once_t log_once = PTHREAD_ONCE_INIT;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static sem_t step;
static volatile long rounds;

static void say_ready_safely(void)
{
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
}

FRAME static void *stamp(void *unused)
{
    time_t now = 0;
    rounds += localtime(&now)->tm_sec;
    return unused;
}

/* localtime then waits for the zone's file, inside its lock. Returns once it does. */
static void open_zone(void)
{
    CHECK(open("zone", O_WRONLY) >= 0);
}

static void make_zone(void)
{
    char directory[4096], zone[4200];
    CHECK(getcwd(directory, sizeof(directory)) && mkfifo("zone", 0600) == 0);
    snprintf(zone, sizeof(zone), "%s/zone", directory);
    setenv("TZ", zone, 1);
}

static void on_tick(int number)
{
    say_ready_safely();
    stamp(NULL);
    rounds += number;
}

static void time_in_handler(void)
{
    make_zone();
    handle(SIGUSR1, on_tick);
    if (fork() == 0) {
        open_zone();
        kill(getppid(), SIGUSR1);
        rest();
    }
    stamp(NULL);
}

static void time_after_fork(void)
{
    make_zone();
    start_thread("stamper", stamp, NULL);
    open_zone();
    if (fork() == 0) {
        say_ready_safely();
        stamp(NULL);
    }
    rest();
}

static void allocate_in_handler(int number)
{
    void *volatile block = malloc(600000 + (size_t)number);
    free(block);
}

/* Allocates nothing, so the main thread can only be waiting for itself. */
static int main_thread_sleeps(void)
{
    char stat[256] = "";
    int fd = open("/proc/self/stat", O_RDONLY);
    CHECK(fd >= 0 && read(fd, stat, sizeof(stat) - 1) > 0 && close(fd) == 0);
    return strstr(stat, ") S ") != NULL;
}

static void *await_standstill(void *unused)
{
    while (!rounds || !main_thread_sleeps())
        usleep(1000);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    say_ready_safely();
    return rest_in_thread(unused);
}

static void malloc_in_handler(void)
{
    interrupt_main_thread(allocate_in_handler, "watch", await_standstill);
    for (;; rounds++) {
        void *volatile block = malloc(500000);
        free(block);
    }
}

FRAME static long total(int count)
{
    long sum = 0;
#pragma omp parallel for num_threads(3) reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += i;
    return sum;
}

static void openmp_after_fork(void)
{
    rounds = total(100);
    if (fork() == 0) {
        say_ready_safely();
        rounds = total(200);
    }
    rest();
}

static void set_up_log(void);

FRAME static void log_line(void)
{
    pthread_once(&log_once, set_up_log);
    KEEP_FRAME();
}

static void set_up_log(void)
{
    say_ready();
    log_line();
    KEEP_FRAME();
}

static void once_again(void)
{
    start_thread("bystander", rest_in_thread, NULL);
    log_line();
}

static void *write_table(void *unused)
{
    pthread_rwlock_wrlock(&table_lock);
    return unused;
}

FRAME static void *look_up(void *unused)
{
    pthread_rwlock_rdlock(&table_lock);
    return unused;
}

/* With "other", a thread that holds nothing asks, and the holder only rests. */
static void read_again(void)
{
    pthread_rwlock_rdlock(&table_lock);
    start_thread("writer", write_table, NULL);
    while (!table_lock.__data.__writers_futex)
        sched_yield();
    say_ready();
    if (variant_is("other")) {
        start_thread("reader", look_up, NULL);
        rest();
    }
    look_up(NULL);
    KEEP_FRAME();
}

static void post_step(int number)
{
    rounds += number;
    sem_post(&step);
}

static void lone_wait(void)
{
    sem_init(&step, 0, 0);
    if (variant_is("signalled"))
        handle(SIGUSR1, post_step);
    say_ready();
    for (;;)
        await(&step);
}

FRAME static size_t field(const char *text)
{
    const char *end = strchr(text, ';');
    return end ? (size_t)(end - text) + 1 : 0;
}

FRAME static void parse(const char *volatile text)
{
    while (*text)
        text += field(text);
}

static void *reload(void *unused)
{
    pthread_mutex_lock(&conf_lock);
    sem_post(&step);
    parse("a=1;b=2;broken");
    KEEP_FRAME();
    return unused;
}

FRAME static void *serve(void *unused)
{
    pthread_mutex_lock(&conf_lock);
    if (variant_is("take_turns"))
        await(&step);
    pthread_mutex_unlock(&conf_lock);
    return unused;
}

static void queue(void)
{
    sem_init(&step, 0, 0);
    if (!variant_is("take_turns")) {
        start_thread("reload", reload, NULL);
        await(&step);
    }
    for (int i = 0; i < 4; i++)
        start_thread("serve", serve, NULL);
}

static void *take_batons(void *first)
{
    for (long turn = (long)first; turn >= 0; turn++)
        pthread_mutex_lock(&batons[variant_is("one") ? 0 : turn & 1]);
    return NULL;
}

/* Default mutexes that serve as semaphores. With "one" it posts only for each line of input. */
static void baton(void)
{
    start_thread("left", take_batons, (void *)0);
    if (!variant_is("one"))
        start_thread("right", take_batons, (void *)1);
    say_ready();
    while (variant_is("one") ? getchar() != EOF : usleep(50000) == 0) {
        pthread_mutex_unlock(&batons[0]);
        pthread_mutex_unlock(&batons[1]);
    }
}

static void *lock_and_exit(void *unused)
{
    rounds = gettid();
    pthread_mutex_lock(&conf_lock);
    return unused;
}

/* It is the first process of a PID namespace. The second half waits for a line of input. */
static void reused_id(void)
{
    pthread_join(start_thread("owner", lock_and_exit, NULL), NULL);
    start_thread("serve", serve, NULL);
    say_ready();
    CHECK(getchar() == '\n');
    FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
    CHECK(last && fprintf(last, "%ld", rounds - 1) > 0 && fclose(last) == 0);
    start_thread("bystander", rest_in_thread, NULL);
}

FRAME static void save_row(sqlite3 *database)
{
    sqlite3_exec(database, "begin exclusive", NULL, NULL, NULL);
    KEEP_FRAME();
}

static void locked_database(void)
{
    sqlite3 *first, *second;
    CHECK(!sqlite3_open("rows.db", &first) && !sqlite3_open("rows.db", &second));
    sqlite3_busy_timeout(second, 3600 * 1000);
    save_row(first);
    say_ready();
    save_row(second);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"time_in_handler", time_in_handler},
        {"time_after_fork", time_after_fork},
        {"malloc_in_handler", malloc_in_handler},
        {"openmp_after_fork", openmp_after_fork},
        {"once_again", once_again},
        {"read_again", read_again},
        {"lone_wait", lone_wait},
        {"queue", queue},
        {"baton", baton},
        {"reused_id", reused_id},
        {"locked_database", locked_database},
        {NULL},
    };
    return play_scene(scenes, argc, argv);
}
