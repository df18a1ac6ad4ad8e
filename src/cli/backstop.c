#include "cli/backstop.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/guard.h"
#include "base/syscall_filter.h"
#include "base/thread.h"
#include "cli/messages.h"
#include "target/proc.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <semaphore.h>
#include <stdio.h>

#define TICK (100 * MILLISECOND)
#define MAX_BLOCKED_TICKS 20
#define MAX_TICKS 600 /* for a dump that runs, and still does not end */

static struct {
    bool armed;
    pthread_t thread;
    sem_t started;
    sem_t disarmed;
    int64_t deadline;
    pid_t watched_tid;
    int (*last_act)(void);
} backstop;

static bool disarmed_before(int64_t time)
{
    struct timespec until = to_timespec(time);
    while (sem_clockwait(&backstop.disarmed, CLOCK_MONOTONIC, &until) < 0)
        if (deadline_passed(time))
            return false;
    return true;
}

static bool is_blocked(pid_t tid)
{
    char path[64], line[1024];
    struct proc_stat stat;
    snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
    return file_read_short(AT_FDCWD, path, line, sizeof(line)) > 0 &&
           proc_parse_stat(line, &stat) && (stat.state == 'S' || stat.state == 'D');
}

/* Allocates nothing, since the stuck thread may hold any lock. */
static void give_up(bool blocked)
{
    const char *message =
        blocked ? "stackdump: gave up after --timeout, blocked in the kernel; look for a dead NFS "
                  "or FUSE mount under the process's files or the debug paths\n"
                : "stackdump: gave up, since the dump was still running a minute after --timeout; "
                  "try again with --fibers none\n";
    file_write_all(STDERR_FILENO, message, strlen(message));
    guard_end();
    _exit(backstop.last_act ? backstop.last_act() : EXIT_NO_REPORT);
}

static void *stand_by(void *unused)
{
    // Each growth of a descriptor table that threads share waits milliseconds for RCU.
    optional_syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
    sem_post(&backstop.started);
    if (disarmed_before(backstop.deadline))
        return unused;
    // Ticks are counted, not read off the clock, which runs on while the process is suspended.
    for (int ticks = 1, blocked = 0; !disarmed_before(clock_now() + TICK); ticks++) {
        blocked += is_blocked(backstop.watched_tid);
        if (blocked == MAX_BLOCKED_TICKS || ticks == MAX_TICKS)
            give_up(blocked == MAX_BLOCKED_TICKS);
    }
    return unused;
}

int64_t backstop_arm(int64_t timeout)
{
    backstop.deadline = guard_begin(timeout);
    backstop.watched_tid = gettid();
    sem_init(&backstop.started, 0, 0);
    sem_init(&backstop.disarmed, 0, 0);
    // Where no thread can be had, a dump without a backstop is better than none.
    backstop.armed = thread_start(&backstop.thread, NULL, stand_by, NULL);
    // A thread that is starting can hold locks, such as a sanitizer's, that the tracer would
    // inherit.
    while (backstop.armed && sem_wait(&backstop.started) < 0)
        continue;
    return backstop.deadline;
}

void backstop_disarm(void)
{
    guard_end();
    sem_post(&backstop.disarmed);
    if (backstop.armed)
        pthread_join(backstop.thread, NULL);
    backstop.armed = false;
    sem_destroy(&backstop.started);
    sem_destroy(&backstop.disarmed);
}

void backstop_set_last_act(int (*last_act)(void))
{
    backstop.last_act = last_act;
}
