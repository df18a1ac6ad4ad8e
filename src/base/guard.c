#include "base/guard.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/headroom.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unwind.h>

/* Of CPU time, so that the tick does not wake the program where it sleeps. */
#define TICK (10 * MILLISECOND)
#define TICK_SIGNAL (SIGRTMIN + 4)
/* How many ticks in a row may find the work inside the C library before it is left anyway. */
#define MAX_REPRIEVES 50

/* Abandoned work leaks, so once the program is large, work may add only a little. */
#define MAX_GROWTH (1280 * MIB)
#define LARGE_PROGRAM (2 * GIB)
#define MAX_GROWTH_WHEN_LARGE (64 * MIB)

struct guard {
    sigjmp_buf escape;
    struct guard *outer;
    int64_t deadline;    /* less the excused time */
    size_t first_memory; /* at its first tick, or 0 */
    unsigned reprieves;
};

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

static _Thread_local struct guard *volatile innermost;
static struct sigaction earlier_actions[NSIG];
static timer_t timer;
static bool handlers_installed, has_timer;
static volatile sig_atomic_t ticking;
static int64_t excused;
static size_t most_memory = SIZE_MAX;

static void on_fault(int number, siginfo_t *info, void *context __attribute__((unused)))
{
    bool sent_by_another = info->si_code <= 0 && info->si_pid != getpid();
    if (innermost && !sent_by_another)
        siglongjmp(innermost->escape, number == SIGBUS ? GUARD_TRUNCATED : GUARD_CRASHED);
    // A fault comes again when the instruction is retried; a signal that was sent does not.
    sigaction(number, &earlier_actions[number], NULL);
    if (info->si_code <= 0)
        raise(number);
}

/* Resident bytes that no file backs. */
static size_t private_memory(void)
{
    char line[128];
    size_t pages[3] = {0}, field = 0;
    file_read_short(AT_FDCWD, "/proc/self/statm", line, sizeof(line));
    for (const char *at = line; *at && field < ARRAY_SIZE(pages); at++) {
        if (*at == ' ')
            field++;
        else
            pages[field] = pages[field] * 10 + (size_t)(*at - '0');
    }
    return (pages[1] - pages[2]) * (size_t)getpagesize();
}

void guard_limit_growth(size_t bytes)
{
    most_memory = private_memory() + bytes;
}

bool guard_has_room(size_t bytes)
{
    size_t memory = private_memory();
    return memory <= LARGE_PROGRAM && memory + bytes <= most_memory && headroom_allows(bytes);
}

static void escape_without_memory(void)
{
    if (innermost)
        siglongjmp(innermost->escape, GUARD_TOO_BIG);
}

static enum guard_result check_limits(struct guard *guard)
{
    if (clock_now() - excused >= guard->deadline)
        return GUARD_TOO_SLOW;
    size_t memory = private_memory();
    if (!guard->first_memory)
        guard->first_memory = memory;
    size_t allowed = memory > LARGE_PROGRAM ? MAX_GROWTH_WHEN_LARGE : MAX_GROWTH;
    return memory > MIN(guard->first_memory + allowed, most_memory) ? GUARD_TOO_BIG : GUARD_DONE;
}

static struct code_range {
    uintptr_t member, start, end;
} c_library[2]; /* libc, and whatever replaces its allocator */

static int find_c_library(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                          void *unused __attribute__((unused)))
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        for (struct code_range *range = c_library; range < c_library + 2; range++)
            if (segment->p_type == PT_LOAD && range->member - start < segment->p_memsz)
                *range = (struct code_range){range->member, start, start + segment->p_memsz};
    }
    return 0;
}

static bool in_c_library(uintptr_t pc)
{
    for (size_t i = 0; i < ARRAY_SIZE(c_library); i++)
        if (pc >= c_library[i].start && pc < c_library[i].end)
            return true;
    return false;
}

/* Work can spend nearly all its time in these, and they keep no state. */
static bool is_string_function(uintptr_t start)
{
    return start == (uintptr_t)memchr || start == (uintptr_t)memcmp || start == (uintptr_t)memcpy ||
           start == (uintptr_t)memset || start == (uintptr_t)strcmp || start == (uintptr_t)strlen;
}

struct verdict {
    bool at_caller; /* of a string function */
    bool unsafe;
};

static _Unwind_Reason_Code judge_frame(struct _Unwind_Context *frame, void *argument)
{
    struct verdict *verdict = argument;
    int interrupted = 0;
    uintptr_t pc = _Unwind_GetIPInfo(frame, &interrupted);
    if (!interrupted && !verdict->at_caller)
        return _URC_NO_REASON;
    verdict->unsafe = in_c_library(pc);
    verdict->at_caller = interrupted && is_string_function(_Unwind_GetRegionStart(frame));
    return verdict->at_caller ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Jumping out of malloc would leave the heap broken for everyone. */
static bool interrupted_c_library(void)
{
    struct verdict verdict = {0};
    _Unwind_Backtrace(judge_frame, &verdict);
    return verdict.unsafe;
}

static void set_tick(int64_t period)
{
    struct itimerspec setting = {to_timespec(period), to_timespec(period)};
    ticking = period != 0;
    timer_settime(timer, 0, &setting, NULL);
}

static void on_tick(int number __attribute__((unused)))
{
    int saved_errno = errno;
    struct guard *guard = innermost;
    if (guard) {
        enum guard_result result = check_limits(guard);
        if (result != GUARD_DONE &&
            (++guard->reprieves > MAX_REPRIEVES || !interrupted_c_library()))
            siglongjmp(guard->escape, (int)result);
    } else {
        set_tick(0);
    }
    errno = saved_errno;
}

/* A child has no timer, and must not return into its parent's work. */
static void forget_in_child(void)
{
    innermost = NULL;
    has_timer = false;
    ticking = false;
}

static void unblock_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, TICK_SIGNAL);
    for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
        sigaddset(&signals, fault_signals[i]);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void install_handlers(void)
{
    static char spare_stack[128 * KIB]; // The fault may be that the stack ran out.
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)}, NULL);

    c_library[0].member = (uintptr_t)malloc;
    c_library[1].member = (uintptr_t)getpagesize;
    dl_iterate_phdr(find_c_library, NULL);

    struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaddset(&fault.sa_mask, TICK_SIGNAL);
    for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++)
        sigaction(fault_signals[i], &fault, &earlier_actions[fault_signals[i]]);
    struct sigaction tick = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction(TICK_SIGNAL, &tick, NULL);
    alloc_set_escape(escape_without_memory);
    pthread_atfork(NULL, NULL, forget_in_child);
    handlers_installed = true;
}

static void start_ticking(void)
{
    if (!has_timer) {
        struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
        event._sigev_un._tid = gettid();
        unblock_signals();
        has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0;
    }
    if (has_timer)
        set_tick(TICK);
}

enum guard_result guard_run(int64_t deadline, void (*work)(void *), void *argument)
{
    if (!handlers_installed)
        install_handlers();
    struct guard guard;
    guard.outer = innermost;
    guard.deadline = MIN(deadline - excused, guard.outer ? guard.outer->deadline : NO_DEADLINE);
    guard.first_memory = 0;
    guard.reprieves = 0;

    // The mask is not saved, since that would be a system call on every entry.
    int result = sigsetjmp(guard.escape, 0);
    if (result == GUARD_DONE) {
        innermost = &guard;
        if (!ticking)
            start_ticking();
        work(argument);
    }
    innermost = guard.outer;
    if (result != GUARD_DONE)
        unblock_signals();
    return (enum guard_result)result;
}

const char *guard_result_text(enum guard_result result)
{
    switch (result) {
    case GUARD_DONE:
        return "succeeded";
    case GUARD_CRASHED:
        return "failed because it is malformed";
    case GUARD_TRUNCATED:
        return "failed because it was truncated meanwhile";
    case GUARD_TOO_SLOW:
        return "took too long; raise --timeout";
    case GUARD_TOO_BIG:
        return "took too much memory";
    }
    return "failed";
}

void guard_excuse(int64_t duration)
{
    excused += duration;
}

int64_t guard_excused(void)
{
    return excused;
}
