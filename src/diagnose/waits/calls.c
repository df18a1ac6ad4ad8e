#include "diagnose/waits/calls.h"

#include "base/clock.h"
#include "diagnose/waits/descriptors.h"
#include "diagnose/waits/futex.h"

#include <sched.h>
#include <sys/wait.h>

enum shape {
    FUTEX,
    READS,
    WRITES,
    USES_FD,
    USES_PATH,
    POLLS,
    SELECTS,
    AWAITS_EVENTS, /* on the descriptor that is its first argument */
    AWAITS,
    SLEEPS,
    FLOCK,
    FCNTL,
    WAIT4,
    WAITID,
    VFORK,
    RESTART,
};

#define NONE (-1)

static const struct call {
    const char *name;
    enum shape shape;
    int argument; /* the size, the path or the timeout, as the shape has it; or NONE */
    bool in_milliseconds;
} calls[] = {
    {"futex", FUTEX, NONE},
    {"read", READS, 2},
    {"epoll_wait", AWAITS_EVENTS, 3, true},
    {"epoll_pwait", AWAITS_EVENTS, 3, true},
    {"epoll_pwait2", AWAITS_EVENTS, 3},
    {"clock_nanosleep", SLEEPS, 2},
    {"nanosleep", SLEEPS, 0},
    {"restart_syscall", RESTART, NONE},
    {"pause", AWAITS, NONE},
    {"poll", POLLS, 2, true},
    {"ppoll", POLLS, 2},
    {"select", SELECTS, 4},
    {"pselect6", SELECTS, 4},
    {"readv", READS, NONE},
    {"pread64", READS, 2},
    {"recvfrom", READS, 2},
    {"recvmsg", READS, NONE},
    {"write", WRITES, 2},
    {"writev", WRITES, NONE},
    {"pwrite64", WRITES, 2},
    {"sendto", WRITES, 2},
    {"sendmsg", WRITES, NONE},
    {"sendmmsg", WRITES, NONE},
    {"recvmmsg", USES_FD, NONE},
    {"accept", USES_FD, NONE},
    {"accept4", USES_FD, NONE},
    {"connect", USES_FD, NONE},
    {"sendfile", USES_FD, NONE},
    {"ioctl", USES_FD, NONE},
    {"fsync", USES_FD, NONE},
    {"fdatasync", USES_FD, NONE},
    {"fallocate", USES_FD, NONE},
    {"ftruncate", USES_FD, NONE},
    {"getdents64", USES_FD, NONE},
    {"open", USES_PATH, 0},
    {"openat", USES_PATH, 1},
    {"openat2", USES_PATH, 1},
    {"stat", USES_PATH, 0},
    {"newfstatat", USES_PATH, 1},
    {"statx", USES_PATH, 1},
    {"statfs", USES_PATH, 0},
    {"rt_sigtimedwait", AWAITS, 2},
    {"semtimedop", AWAITS, 3},
    {"io_getevents", AWAITS, 4},
    {"mq_timedreceive", AWAITS, 4},
    {"mq_timedsend", AWAITS, 4},
    {"futex_waitv", AWAITS, 3},
    {"flock", FLOCK, NONE},
    {"fcntl", FCNTL, NONE},
    {"wait4", WAIT4, NONE},
    {"waitid", WAITID, NONE},
    {"vfork", VFORK, NONE},
    {"clone", VFORK, NONE},
    {"clone3", VFORK, NONE},
};

static void describe_with(struct scene *scene, struct report_wait *wait, const struct text *text)
{
    wait->description = text->length
                            ? arena_printf(scene->arena, "in %s(%s)", wait->syscall, text->bytes)
                            : arena_printf(scene->arena, "in %s", wait->syscall);
}

/*
 * A timeout's length is left out: it is often a time left or a point in time, which would set
 * apart threads that are doing the same.
 */
static void describe_awaiting(struct scene *scene, struct waiter *waiter, const struct call *call)
{
    struct report_wait *wait = waiter->wait;
    uint64_t timeout = call->argument == NONE ? 0 : waiter->syscall.argument[call->argument];
    wait->timed = call->in_milliseconds ? (int)timeout >= 0 : timeout != 0;
    AUTO_TEXT struct text arguments = {0};
    if (call->shape != AWAITS)
        wait->kind = "poll";
    if (call->shape == POLLS)
        describe_poll(scene, waiter, &arguments);
    else if (call->shape == SELECTS)
        describe_select(scene, waiter, &arguments);
    else if (call->shape == AWAITS_EVENTS)
        text_printf(&arguments, "fd %d", (int)waiter->syscall.argument[0]);

    if (wait->timed && arguments.length)
        text_add(&arguments, ", ");
    if (wait->timed && call->in_milliseconds) {
        text_add(&arguments, "timeout ");
        text_add_duration(&arguments, (int)timeout * MILLISECOND);
    } else if (wait->timed) {
        text_add(&arguments, "with a timeout");
    }
    describe_with(scene, wait, &arguments);
}

static void describe_sleep(struct scene *scene, struct waiter *waiter, const struct call *call)
{
    const uint64_t *argument = waiter->syscall.argument;
    uint64_t request = argument[call->argument];
    bool is_absolute = call->argument && (argument[1] & TIMER_ABSTIME);
    // Any stop overwrites a request that doubles as the place for the time left.
    bool is_overwritten = request == argument[call->argument + 1];
    struct timespec length;
    AUTO_TEXT struct text arguments = {0};
    if (!is_absolute && !is_overwritten && scene_read(scene, request, &length, sizeof(length)) &&
        (uint64_t)length.tv_sec < INT32_MAX && (uint64_t)length.tv_nsec < SECOND)
        text_add_duration(&arguments, length.tv_sec * SECOND + length.tv_nsec);
    waiter->wait->kind = "sleep";
    waiter->wait->timed = true;
    describe_with(scene, waiter->wait, &arguments);
}

static void describe_path(struct scene *scene, struct waiter *waiter, uint64_t address)
{
    char path[PATH_MAX];
    bool is_known =
        memory_read_string(&scene->snapshot->bytes.memory, address, path, sizeof(path)) ||
        (memory_read_string(&scene->target->memory, address, path, sizeof(path)) &&
         scene_still_waits(scene, waiter));
    if (!is_known || !path[0])
        return;
    struct report_wait *wait = waiter->wait;
    wait->object = arena_strdup(scene->arena, path);
    wait->description = arena_printf(scene->arena, "in %s(%s)", wait->syscall, path);
}

/* `child` is as waitpid takes it. */
static void describe_child(struct scene *scene, struct waiter *waiter, pid_t child)
{
    waiter->wait->kind = "child";
    waiter->wait->description =
        child > 0 ? "waiting for a child process" : "waiting for any child process";
    // Another thread could start one more.
    waiter->doubtful = child <= 0 && scene->process->threads.count > 1;
    scene_set_needs(scene, waiter, &(struct need){NEED_CHILD, -1, .id = child}, 1);
}

static void describe_waitid(struct scene *scene, struct waiter *waiter)
{
    pid_t id = (pid_t)(waiter->syscall.argument[1] & INT32_MAX);
    switch ((int)waiter->syscall.argument[0]) {
    case P_ALL:
        describe_child(scene, waiter, -1);
        break;
    case P_PID:
        describe_child(scene, waiter, id);
        break;
    case P_PGID:
        describe_child(scene, waiter, -id);
        break;
    default:
        waiter->wait->kind = "child";
        waiter->wait->description = "waiting for a child process";
    }
}

static void describe_vfork(struct scene *scene, struct waiter *waiter, const struct call *call)
{
    uint64_t flags = same_string(call->name, "vfork") ? CLONE_VFORK : waiter->syscall.argument[0];
    if (same_string(call->name, "clone3") && !scene_read(scene, flags, &flags, sizeof(flags)))
        return;
    if (!(flags & CLONE_VFORK))
        return;
    waiter->wait->kind = "vfork";
    waiter->wait->description = "waiting for its vfork child to exec or exit";
    scene_set_needs(scene, waiter, &(struct need){NEED_VFORK_CHILD, -1}, 1);
}

/* A call with a timeout that an earlier stop interrupted. Its arguments are still in place. */
static void describe_restarted(struct scene *scene, struct waiter *waiter)
{
    if (lock_call_of(scene, (size_t)waiter->thread) > IN_LIBC && describe_futex(scene, waiter))
        waiter->wait->syscall = "futex";
}

void describe_call(struct scene *scene, struct waiter *waiter)
{
    const struct call *call = calls;
    while (!same_string(call->name, waiter->wait->syscall)) {
        if (++call == calls + ARRAY_SIZE(calls))
            return;
    }
    uint64_t argument = call->argument == NONE ? 0 : waiter->syscall.argument[call->argument];
    switch (call->shape) {
    case FUTEX:
        describe_futex(scene, waiter);
        break;
    case READS:
        describe_transfer(scene, waiter, FOR_READING, argument);
        break;
    case WRITES:
        describe_transfer(scene, waiter, FOR_WRITING, argument);
        break;
    case USES_FD:
        describe_transfer(scene, waiter, FOR_NEITHER, 0);
        break;
    case USES_PATH:
        describe_path(scene, waiter, argument);
        break;
    case POLLS:
    case SELECTS:
    case AWAITS_EVENTS:
    case AWAITS:
        describe_awaiting(scene, waiter, call);
        break;
    case SLEEPS:
        describe_sleep(scene, waiter, call);
        break;
    case FLOCK:
        describe_flock(scene, waiter);
        break;
    case FCNTL:
        describe_fcntl(scene, waiter);
        break;
    case WAIT4:
        describe_child(scene, waiter, (pid_t)waiter->syscall.argument[0]);
        break;
    case WAITID:
        describe_waitid(scene, waiter);
        break;
    case VFORK:
        describe_vfork(scene, waiter, call);
        break;
    case RESTART:
        describe_restarted(scene, waiter);
        break;
    }
}
