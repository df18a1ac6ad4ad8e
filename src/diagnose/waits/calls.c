#include "diagnose/waits/calls.h"

#include "base/clock.h"
#include "diagnose/locks/futex.h"
#include "diagnose/locks/lock_call.h"
#include "diagnose/waits/descriptors.h"
#include "diagnose/waits/event_sets.h"
#include "diagnose/waits/mounts.h"
#include "diagnose/waits/signals.h"
#include "diagnose/waits/system_v.h"

#include <sched.h>
#include <sys/wait.h>

/* `child` is as waitpid takes it. */
static void describe_child(struct process_dump *dump, struct waiter *waiter, pid_t child)
{
    wait_set(waiter->wait, WAIT_TASK, "child",
             child > 0 ? "waiting for a child process" : "waiting for any child process");
    // Another thread could start one more.
    wait_may_end(waiter->wait, BY_UNNAMED_TASK, child <= 0 && dump->process->threads.count > 1);
    waiter_set_needs(dump, waiter, &(struct need){NEED_CHILD, -1, .id = child}, 1);
}

static void describe_sigsuspend(struct process_dump *dump, struct waiter *waiter)
{
    if (!wakes_for_children(dump, waiter))
        return;
    describe_child(dump, waiter, -1);
    waiter->wait->words = "waiting for a child process or a signal";
}

/*
 * A timeout's length is left out: it is often a time left or a point in time, which would set
 * apart threads that are doing the same.
 */
static void describe_awaiting(struct process_dump *dump, struct waiter *waiter)
{
    struct wait *wait = waiter->wait;
    const struct syscall_info *call = waiter->call;
    if (same_string(call->name, "pause") && describe_pause_in_mutex(dump, waiter))
        return;
    wait_may_end(wait, BY_TIMEOUT, syscall_is_timed(call, &waiter->syscall));
    AUTO_TEXT struct text arguments = {0};
    if (call->decoder != DECODE_TIMEOUT)
        wait_set(wait, WAIT_PEER, "poll", WORDS_OF_CALL);
    bool is_own_pipe = false;
    if (call->decoder == DECODE_POLL)
        is_own_pipe = describe_poll(dump, waiter, &arguments);
    else if (call->decoder == DECODE_SELECT)
        is_own_pipe = describe_select(dump, waiter, &arguments);
    else if (call->decoder == DECODE_EPOLL)
        describe_epoll(dump, waiter, &arguments);
    // A parent may wait for its children's signal, with a pipe of its own beside it.
    if (syscall_argument(&waiter->syscall, call->signal_mask) && is_own_pipe &&
        wakes_for_children(dump, waiter)) {
        describe_child(dump, waiter, -1);
        wait->words = "waiting for a child process, or for a job slot";
        waiter->wait->ended_by |= BY_UNNAMED_TASK;
        return;
    }

    // With nothing to watch, it is a way to sleep.
    if (wait_is_timed(wait) && !arguments.length && call->decoder != DECODE_TIMEOUT)
        wait->class = WAIT_TIME;
    if (wait_is_timed(wait) && arguments.length)
        text_add(&arguments, ", ");
    if (wait_is_timed(wait) && call->flags & TIMEOUT_IN_MS) {
        text_add(&arguments, "timeout ");
        text_add_duration(&arguments,
                          (int)syscall_argument(&waiter->syscall, call->timeout) * MILLISECOND);
    } else if (wait_is_timed(wait)) {
        text_add(&arguments, "with a timeout");
    }
    wait->detail = arena_strdup(dump->arena, arguments.bytes);
}

static void describe_sleep(struct process_dump *dump, struct waiter *waiter)
{
    const uint64_t *argument = waiter->syscall.argument;
    unsigned position = waiter->call->timeout;
    uint64_t request = argument[position - 1];
    bool is_absolute = position > 1 && (argument[1] & TIMER_ABSTIME);
    // Any stop overwrites a request that doubles as the place for the time left.
    bool is_overwritten = request == argument[position];
    size_t size = ends_with(waiter->wait->syscall, "_time64") ? 8 : dump->snapshot->arch->word_size;
    uint64_t seconds = 0;
    uint32_t nanoseconds;
    AUTO_TEXT struct text arguments = {0};
    if (!is_absolute && !is_overwritten && dump_read(dump, request, &seconds, size) &&
        dump_read(dump, request + size, &nanoseconds, sizeof(nanoseconds)) && seconds < INT32_MAX &&
        nanoseconds < SECOND)
        text_add_duration(&arguments, (int64_t)seconds * SECOND + nanoseconds);
    wait_set(waiter->wait, WAIT_TIME, "sleep", WORDS_OF_CALL);
    waiter->wait->ended_by |= BY_TIMEOUT;
    waiter->wait->detail = arena_strdup(dump->arena, arguments.bytes);
}

static void describe_wait4(struct process_dump *dump, struct waiter *waiter)
{
    describe_child(dump, waiter, (pid_t)waiter->syscall.argument[0]);
}

static void describe_waitid(struct process_dump *dump, struct waiter *waiter)
{
    pid_t id = (pid_t)(waiter->syscall.argument[1] & INT32_MAX);
    switch ((int)waiter->syscall.argument[0]) {
    case P_ALL:
        describe_child(dump, waiter, -1);
        break;
    case P_PID:
        describe_child(dump, waiter, id);
        break;
    case P_PGID:
        describe_child(dump, waiter, -id);
        break;
    default:
        wait_set(waiter->wait, WAIT_TASK, "child", "waiting for a child process");
    }
}

static void describe_vfork(struct process_dump *dump, struct waiter *waiter)
{
    uint64_t flags =
        same_string(waiter->call->name, "vfork") ? CLONE_VFORK : waiter->syscall.argument[0];
    if (same_string(waiter->call->name, "clone3") && !dump_read(dump, flags, &flags, sizeof(flags)))
        return;
    if (!(flags & CLONE_VFORK))
        return;
    wait_set(waiter->wait, WAIT_TASK, "vfork", "waiting for its vfork child to exec or exit");
    waiter_set_needs(dump, waiter, &(struct need){NEED_VFORK_CHILD, -1}, 1);
}

/* A call with a timeout that an earlier stop interrupted. Its arguments are still in place. */
static void describe_restarted(struct process_dump *dump, struct waiter *waiter)
{
    if (lock_frames_of(dump, (size_t)waiter->thread).call > IN_LIBC && describe_futex(dump, waiter))
        waiter->wait->syscall = "futex";
}

static void describe_any_futex(struct process_dump *dump, struct waiter *waiter)
{
    describe_futex(dump, waiter);
}

static void (*const decoders[DECODER_COUNT])(struct process_dump *, struct waiter *) = {
    [DECODE_FUTEX] = describe_any_futex,
    [DECODE_DESCRIPTOR] = describe_transfer,
    [DECODE_PATH] = describe_path,
    [DECODE_POLL] = describe_awaiting,
    [DECODE_SELECT] = describe_awaiting,
    [DECODE_EPOLL] = describe_awaiting,
    [DECODE_TIMEOUT] = describe_awaiting,
    [DECODE_IO_URING] = describe_io_uring,
    [DECODE_SEMAPHORES] = describe_semaphores,
    [DECODE_MESSAGES] = describe_message_queue,
    [DECODE_SIGSUSPEND] = describe_sigsuspend,
    [DECODE_SLEEP] = describe_sleep,
    [DECODE_FLOCK] = describe_flock,
    [DECODE_FCNTL] = describe_fcntl,
    [DECODE_WAIT4] = describe_wait4,
    [DECODE_WAITID] = describe_waitid,
    [DECODE_VFORK] = describe_vfork,
    [DECODE_RESTART] = describe_restarted,
};

void describe_call(struct process_dump *dump, struct waiter *waiter)
{
    const char *name = arch_syscall_name(dump->snapshot->arch, waiter->syscall.number);
    struct wait *wait = waiter->wait = arena_alloc(dump->arena, sizeof(*wait));
    *wait = (struct wait){"syscall", WAIT_EVENT, WORDS_OF_CALL, .ended_by = BY_OUTSIDER};
    wait->syscall = name ? name : arena_printf(dump->arena, "syscall_%d", waiter->syscall.number);
    if (decoders[waiter->call->decoder])
        decoders[waiter->call->decoder](dump, waiter);
}
