#include "base/alloc.h"
#include "base/clock.h"
#include "base/guard.h"
#include "in_worker.h"
#include "target/proc.h"
#include "target/proc_root.h"

#include <sched.h>
#include <signal.h>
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

static enum guard_result guard_run(uint64_t subject, int64_t deadline, void (*work)(void *),
                                   void *argument)
{
    enum guard_result result = guard_enter((struct guard_subject){GUARD_FILE, {subject}}, deadline);
    if (result == GUARD_OPEN) {
        work(argument);
        guard_leave();
    }
    return result;
}

static void crash_inside(void *result)
{
    *(enum guard_result *)result = guard_run(__LINE__, NO_DEADLINE, give_up, NULL);
}

static void *map(size_t size, int protection, int fd)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *region = mmap(NULL, size, protection, flags, fd, 0);
    assert_ptr_not_equal(region, MAP_FAILED);
    return region;
}

WORKER_TEST(faults_cost_only_the_guarded_work)
{
    void *forbidden = map(KIB, PROT_NONE, -1);
    AUTO_CLOSE int empty = memfd_create("empty", 0);
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, read_byte, forbidden), GUARD_CRASHED);
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, read_byte, map(KIB, PROT_READ, empty)),
                     GUARD_TRUNCATED);
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, recurse, &(char){0}), GUARD_CRASHED);
    enum guard_result inner = GUARD_OPEN;
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, crash_inside, &inner), GUARD_OPEN);
    assert_int_equal(inner, GUARD_CRASHED);
}

UNIT_TEST(a_fault_outside_any_guard_is_not_hidden)
{
    int status = guard_fork();
    if (status == IN_WORKER) {
        prctl(PR_SET_DUMPABLE, 0);
        give_up(NULL);
    }
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

WORKER_TEST(endless_work_ends_at_the_deadline)
{
    int64_t deadline = clock_now() + 30 * MILLISECOND;
    assert_int_equal(guard_run(__LINE__, deadline, spin, NULL), GUARD_TOO_SLOW);
    int calls = 0;
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, count, &calls), GUARD_OPEN);
    assert_int_equal(calls, 1);
}

static void await_state(pid_t pid, char state)
{
    AUTO_CLOSE int proc = proc_root_open();
    for (struct proc_stat stat; proc_read_stat(proc, pid, &stat) && stat.state != state;)
        sched_yield();
}

/* The supervisor is stopped, so that the worker's signal meets one that is still pending. */
UNIT_TEST(a_pending_signal_does_not_hide_that_work_begins)
{
    int status = guard_fork();
    if (status == IN_WORKER) {
        pid_t worker = getpid(), supervisor = guard_supervisor();
        alarm(60);
        kill(supervisor, SIGSTOP);
        await_state(supervisor, 'T');
        sigqueue(supervisor, SIGCHLD, (union sigval){0});
        if (fork() == 0) {
            await_state(worker, 'S');
            _exit(kill(supervisor, SIGCONT));
        }
        guard_begin(SECOND);
        guard_end();
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(status, 0);
}

WORKER_TEST(the_heap_survives_work_that_is_abandoned)
{
    static void *volatile last;
    for (uint64_t i = 0; i < 5; i++)
        assert_int_equal(guard_run(UINT64_MAX - i, clock_now(), churn_heap, (void *)&last),
                         GUARD_TOO_SLOW);
}

WORKER_TEST(memory_is_bounded)
{
    void *region = map(4 * GIB, PROT_READ | PROT_WRITE, -1);
    madvise(region, 4 * GIB, MADV_HUGEPAGE);
    assert_true(guard_has_room(0));
    assert_int_equal(guard_run(__LINE__, NO_DEADLINE, fill_memory, region), GUARD_TOO_BIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_cost_only_the_guarded_work),
        cmocka_unit_test(a_fault_outside_any_guard_is_not_hidden),
        cmocka_unit_test(endless_work_ends_at_the_deadline),
        cmocka_unit_test(a_pending_signal_does_not_hide_that_work_begins),
        cmocka_unit_test(the_heap_survives_work_that_is_abandoned),
        cmocka_unit_test(memory_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
