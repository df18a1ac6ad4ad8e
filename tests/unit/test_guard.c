#include "base/alloc.h"
#include "base/clock.h"
#include "base/guard.h"
#include "unit.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static volatile bool forever = true;
static volatile char sink;

static void count(void *calls)
{
    ++*(int *)calls;
}

static void read_byte(void *address)
{
    sink = *(volatile char *)address;
}

static void give_up(void *unused __attribute__((unused)))
{
    abort();
}

static void recurse(void *outer)
{
    char frame[512] = {*(char *)outer};
    if (forever)
        recurse(frame);
    sink = frame[0];
}

static void spin(void *unused __attribute__((unused)))
{
    while (forever) {
    }
}

static void churn_heap(void *slot)
{
    for (size_t size = 1; forever; size = size * 5 % 100003) {
        *(void **)slot = xmalloc(size);
        free(*(void **)slot);
    }
}

static void fill_memory(void *region)
{
    for (size_t at = 0; at < 4 * GIB; at += 4 * KIB)
        ((volatile char *)region)[at] = 1;
}

static void crash_inside(void *result)
{
    *(enum guard_result *)result = guard_run(NO_DEADLINE, give_up, NULL);
}

static void *map(size_t size, int protection, int fd)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *region = mmap(NULL, size, protection, flags, fd, 0);
    assert_ptr_not_equal(region, MAP_FAILED);
    return region;
}

/* cmocka replaces the handlers around each test, so one test makes all the faults. */
UNIT_TEST(faults_cost_only_the_guarded_work)
{
    void *forbidden = map(KIB, PROT_NONE, -1);
    AUTO_CLOSE int empty = memfd_create("empty", 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(guard_run(NO_DEADLINE, read_byte, forbidden), GUARD_CRASHED);
        assert_int_equal(guard_run(NO_DEADLINE, read_byte, map(KIB, PROT_READ, empty)),
                         GUARD_TRUNCATED);
        assert_int_equal(guard_run(NO_DEADLINE, recurse, &round), GUARD_CRASHED);
    }
    enum guard_result inner = GUARD_DONE;
    assert_int_equal(guard_run(NO_DEADLINE, crash_inside, &inner), GUARD_DONE);
    assert_int_equal(inner, GUARD_CRASHED);

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        give_up(NULL);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

UNIT_TEST(endless_work_ends_at_the_deadline)
{
    int64_t deadline = clock_now() + 30 * MILLISECOND;
    assert_int_equal(guard_run(deadline, spin, NULL), GUARD_TOO_SLOW);
    assert_true(deadline_passed(deadline));
    int calls = 0;
    assert_int_equal(guard_run(NO_DEADLINE, count, &calls), GUARD_DONE);
    assert_int_equal(calls, 1);
}

UNIT_TEST(the_heap_survives_work_that_is_abandoned)
{
    // The guard cannot tell the work from an allocator that is linked into the same file.
    Dl_info allocator, work;
    if (!dladdr((void *)malloc, &allocator) || !dladdr((void *)churn_heap, &work) ||
        allocator.dli_fbase == work.dli_fbase)
        skip();
    static void *volatile last[5]; // Reachable, so that they are no leaks.
    for (size_t i = 0; i < ARRAY_SIZE(last); i++)
        assert_int_equal(guard_run(clock_now(), churn_heap, (void *)&last[i]), GUARD_TOO_SLOW);
}

UNIT_TEST(memory_is_bounded)
{
    void *region = map(4 * GIB, PROT_READ | PROT_WRITE, -1);
    madvise(region, 4 * GIB, MADV_HUGEPAGE);
    assert_true(guard_has_room(0));
    assert_int_equal(guard_run(NO_DEADLINE, fill_memory, region), GUARD_TOO_BIG);
    munmap(region, 4 * GIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_cost_only_the_guarded_work),
        cmocka_unit_test(endless_work_ends_at_the_deadline),
        cmocka_unit_test(the_heap_survives_work_that_is_abandoned),
        cmocka_unit_test(memory_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
