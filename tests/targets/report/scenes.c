/*
 * Threads in known places, for the report's tests.
 *
 *   scenes pool          a reader, a lone thread with an inlined call, and 8 workers
 *   scenes stuck         the same, but two more threads are in a deadlock
 *   scenes deep N        a thread N rounds deep in a mutual recursion
 *   scenes named NAME... a thread for each name
 */
#include "target.h"

#include <string.h>

static pthread_mutex_t secret_ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t secret_index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_locked;
static volatile int forever = 1;

static FRAME void await_job(void)
{
    while (forever)
        pause();
}

static FRAME void *worker_main(void *unused)
{
    await_job();
    return unused;
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
    await_job();
    KEEP_FRAME();
}

static FRAME void *loner_main(void *unused)
{
    inlined_step();
    return unused;
}

static FRAME void parse_term(long rounds);

static inline __attribute__((always_inline)) void parse_factor(long rounds)
{
    parse_term(rounds - 1);
    KEEP_FRAME();
}

static FRAME void parse_expr(long rounds)
{
    parse_factor(rounds);
    KEEP_FRAME();
}

static FRAME void parse_term(long rounds)
{
    if (rounds)
        parse_expr(rounds);
    else
        await_job();
    KEEP_FRAME();
}

static FRAME void *deep_main(void *rounds)
{
    parse_term(strtol(rounds, NULL, 10));
    return NULL;
}

static FRAME void *lock_both(void *first)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_locked);
    pthread_mutex_lock(first == &secret_index_lock ? &secret_ledger_lock : &secret_index_lock);
    return NULL;
}

static void start_pool(void)
{
    for (int i = 0; i < 8; i++) {
        char name[16];
        snprintf(name, sizeof(name), "worker-%d", i);
        start_thread(name, worker_main, NULL);
    }
    start_thread("loner", loner_main, NULL);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "deep") == 0) {
        start_thread("deep", deep_main, argv[2]);
    } else if (strcmp(argv[1], "named") == 0) {
        for (int i = 2; i < argc; i++)
            start_thread(argv[i], worker_main, NULL);
    } else {
        start_pool();
    }
    if (strcmp(argv[1], "stuck") == 0) {
        pthread_barrier_init(&both_locked, NULL, 2);
        start_thread("ingest", lock_both, &secret_index_lock);
        start_thread("flush", lock_both, &secret_ledger_lock);
    }
    say_ready();
    char byte;
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    return 0;
}
