// Functions that hold each kind of argument while the thread sleeps. As C, only the first half.
// With a number, that many threads do the same.
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

enum mode { READING, WRITING = 5, BROKEN = -2 };

struct pair {
    long first, second;
};

int table[8];
volatile long sink;
static volatile int seven = 7;
static pthread_barrier_t all_there;

KEPT void sleep_for_good(int reason)
{
    sink = reason;
    pthread_barrier_wait(&all_there);
    for (;;)
        pause();
}

void (*volatile last_step)(int) = sleep_for_good;

KEPT void on_the_stack(int a, int b, int c, int d, int e, int f, short g, const char *h)
{
    last_step(a + b + c + d + e + f);
    sink = g + *h;
}

KEPT void only_at_entry(long handed_down, int constant)
{
    on_the_stack((int)handed_down, constant, 3, 4, 5, 6, -7, "eighth");
    sink = 0;
}

INLINED void inlined(int doubled, const char *label, long kept)
{
    only_at_entry(kept, 42);
    sink = doubled + *label + kept;
}

KEPT void pointers(const char *query, int *cell, void (*callback)(int), const char *nothing,
                   const char *unmapped, struct pair both)
{
    inlined(seven * 2, "inlined", both.first);
    sink = *query + *cell + (callback != NULL) + (nothing != unmapped) + both.second;
}

KEPT void numbers(int8_t tiny, uint64_t huge, bool flag, enum mode mode, double ratio, float part,
                  char letter)
{
    struct pair both = {seven, -1};
    pointers("select \"x\"\n\033[2J", &table[2], sleep_for_good, NULL, (const char *)8, both);
    sink = tiny + (long)huge + flag + mode + (long)(ratio * part) + letter;
}

KEPT int recurse(int depth, enum mode mode)
{
    if (depth)
        sink = recurse(depth - 1, mode);
    else
        numbers((int8_t)-seven, UINT64_MAX - (uint64_t)seven, seven > 0, mode, seven / 8.0,
                (float)seven / 2, 'q');
    return depth + (int)sink;
}

#ifdef __cplusplus
#include <string>
#include <string_view>

struct Store {
    // NOLINTNEXTLINE(performance-unnecessary-value-param)
    KEPT void load(const std::string &path, std::string copy, std::string_view view, int &count)
    {
        recurse(3, BROKEN);
        sink = (long)(path.size() + copy.size() + view.size()) + view[0] + count + used;
    }
    int used = 0;
};
#endif

static void *work(void *nothing)
{
#ifdef __cplusplus
    int count = seven;
    std::string path = "/var/lib/a path that is too long to be stored in place";
    Store().load(path, std::string((size_t)seven * 40, 'x'),
                 std::string_view(path).substr(1, seven), count);
#else
    recurse(3, BROKEN);
#endif
    return nothing;
}

static ucontext_t fiber, scheduler;

KEPT void park(const char *job, long number)
{
    swapcontext(&fiber, &scheduler);
    sink = *job + number;
}

static void in_fiber(void)
{
    park("parked job", seven);
    sink = 0;
}

int main(int count, char **arguments)
{
    static char stack[1 << 16];
    getcontext(&fiber);
    fiber.uc_stack.ss_sp = stack;
    fiber.uc_stack.ss_size = sizeof(stack);
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&scheduler, &fiber);

    unsigned threads = count > 1 ? (unsigned)strtoul(arguments[1], NULL, 10) : 1;
    pthread_barrier_init(&all_there, NULL, threads + 1);
    pthread_t thread;
    while (threads--)
        pthread_create(&thread, NULL, work, NULL);
    pthread_barrier_wait(&all_there);
    puts("ready");
    fflush(stdout);
    return getchar();
}
