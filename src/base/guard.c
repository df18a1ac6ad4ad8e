#include "base/guard.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/headroom.h"

#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TICK (25 * MILLISECOND)
/* Work that is about to end, or that only lacks a CPU, is not worth doing again. */
#define CPU_WHEN_OVERDUE (100 * MILLISECOND)
#define TICKS_WHEN_OVERDUE 40
#define MAX_GROWTH (1280 * MIB)
#define LARGE_PROGRAM (2 * GIB)
#define MAX_DEPTH 16
#define MAX_BANS 1024

struct open_guard {
    struct guard_subject subject;
    int64_t deadline; /* less the excused time */
    uint64_t serial;
};

struct ban {
    struct guard_subject subject;
    enum guard_result result;
};

/* What the worker and its supervisor share. */
static volatile struct board {
    int64_t work_deadline; /* 0 outside guard_begin and guard_end */
    bool wants_watching;
    sem_t is_watched;
    int64_t excused;
    size_t most_memory;
    uint64_t serial;
    unsigned depth;
    struct open_guard open[MAX_DEPTH];
    enum guard_result cause;      /* of its death, if the worker knows it */
    struct guard_subject suspect; /* the last plug-in: the harm that it does may show later */
    size_t ban_count;
    struct ban bans[MAX_BANS];
} own_board, *board = &own_board;

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static pid_t supervisor; /* 0 except in a worker */
static struct sigaction earlier_actions[NSIG];

void *guard_lasting_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        alloc_fail();
    return memory;
}

pid_t guard_supervisor(void)
{
    return supervisor ?: getpid();
}

/* Resident bytes that no file backs. */
static size_t private_memory(pid_t pid)
{
    char path[32] = "/proc/self/statm", line[128], *at = line;
    if (pid)
        snprintf(path, sizeof(path), "/proc/%d/statm", pid);
    if (file_read_short(AT_FDCWD, path, line, sizeof(line)) <= 0)
        return 0;
    (void)strtoul(at, &at, 10);
    size_t resident = strtoul(at, &at, 10);
    return (resident - strtoul(at, &at, 10)) * (size_t)getpagesize();
}

void guard_limit_growth(size_t bytes)
{
    board->most_memory = private_memory(0) + bytes;
}

static bool is_within_limit(size_t memory)
{
    return !board->most_memory || memory <= board->most_memory;
}

bool guard_has_room(size_t bytes)
{
    size_t memory = private_memory(0);
    return memory <= LARGE_PROGRAM && is_within_limit(memory + bytes) && headroom_allows(bytes);
}

/* Without a core file, which would have the target's memory in it. */
static void die_if_guarded(enum guard_result cause)
{
    if (!board->depth && (cause == GUARD_TOO_BIG || board->suspect.kind != GUARD_PLUGIN))
        return;
    board->cause = cause;
    _exit(EXIT_FAILURE);
}

static void on_fault(int number)
{
    die_if_guarded(number == SIGBUS ? GUARD_TRUNCATED : GUARD_CRASHED);
    sigaction(number, &earlier_actions[number], NULL);
    raise(number);
}

static void on_lack_of_memory(void)
{
    die_if_guarded(GUARD_TOO_BIG);
}

static void become_worker(pid_t parent)
{
    static char spare_stack[128 * KIB]; // The fault may be that the stack ran out.
    supervisor = parent;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent)
        _exit(EXIT_FAILURE);
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)}, NULL);
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigaction(faults[i], &action, &earlier_actions[faults[i]]);
    alloc_set_escape(on_lack_of_memory);
}

/* What the supervisor has seen of the guard that is open at one depth. */
struct observation {
    uint64_t serial;
    size_t first_memory;
    unsigned overdue_ticks;
    int64_t cpu_when_overdue;
};

/* A file that blocks is on a dead mount, and so may the next be. That is the backstop's to say. */
static enum guard_result judge(struct open_guard guard, struct observation *seen, pid_t worker)
{
    size_t memory = private_memory(worker);
    if (seen->serial != guard.serial)
        *seen = (struct observation){guard.serial, memory};
    if (memory > seen->first_memory + MAX_GROWTH ||
        (memory > seen->first_memory && !is_within_limit(memory)))
        return GUARD_TOO_BIG;
    if (clock_now() - board->excused < guard.deadline)
        return GUARD_OPEN;
    clockid_t clock;
    bool has_clock = clock_getcpuclockid(worker, &clock) == 0;
    int64_t cpu = has_clock ? clock_read(clock) : 0;
    if (!seen->overdue_ticks++)
        seen->cpu_when_overdue = cpu;
    bool is_late = seen->overdue_ticks > TICKS_WHEN_OVERDUE &&
                   (guard.subject.kind == GUARD_PLUGIN || !has_clock);
    return is_late || cpu - seen->cpu_when_overdue > CPU_WHEN_OVERDUE ? GUARD_TOO_SLOW : GUARD_OPEN;
}

static struct ban blame_for_death(int status)
{
    unsigned depth = MIN(board->depth, MAX_DEPTH);
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (number == SIGTERM || number == SIGINT || number == SIGHUP || (!depth && !board->cause))
        return (struct ban){0};
    return (struct ban){depth ? board->open[depth - 1].subject : board->suspect,
                        board->cause
                            ?: number == SIGKILL ? GUARD_TOO_BIG
                                                 : GUARD_CRASHED};
}

/* Returns once the worker has ended. The ban has no result if nothing is to blame. */
static struct ban supervise(pid_t worker, const sigset_t *wakeups, int *status)
{
    struct observation seen[MAX_DEPTH] = {0};
    struct timespec tick = to_timespec(TICK);
    while (waitpid(worker, status, WNOHANG) == 0) {
        siginfo_t wakeup;
        if (sigtimedwait(wakeups, &wakeup, board->work_deadline ? &tick : NULL) > 0) {
            if (wakeup.si_signo == SIGCONT)
                kill(worker, SIGCONT);
            // The worker's signal may have merged with that of an earlier worker's death.
            if (__atomic_exchange_n(&board->wants_watching, false, __ATOMIC_SEQ_CST))
                sem_post((sem_t *)&board->is_watched);
            continue;
        }
        for (unsigned depth = MIN(board->depth, MAX_DEPTH); depth-- > 0;) {
            struct open_guard guard = board->open[depth];
            struct ban ban = {guard.subject, judge(guard, &seen[depth], worker)};
            if (!ban.result)
                continue;
            kill(worker, SIGKILL);
            waitpid(worker, status, 0);
            return ban;
        }
    }
    return blame_for_death(*status);
}

int guard_fork(void)
{
    if (board == &own_board) {
        board = guard_lasting_memory(sizeof(*board));
        board->work_deadline = own_board.work_deadline;
        board->most_memory = own_board.most_memory;
    }
    sigset_t wakeups, before;
    sigemptyset(&wakeups);
    sigaddset(&wakeups, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    // Whoever resumes this process means the worker too. A caller that blocks it has its own use.
    if (!sigismember(&before, SIGCONT))
        sigaddset(&wakeups, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &wakeups, NULL);
    int status;
    for (pid_t parent = getpid();;) {
        sem_init((sem_t *)&board->is_watched, true, 0);
        pid_t worker = fork();
        status = worker ? NO_WORKER : IN_WORKER;
        if (!worker)
            become_worker(parent);
        if (worker <= 0)
            break;
        struct ban ban = supervise(worker, &wakeups, &status);
        board->depth = board->cause = 0;
        board->suspect = (struct guard_subject){0};
        if (!ban.result || board->ban_count == MAX_BANS)
            break;
        board->bans[board->ban_count++] = ban;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

int64_t guard_begin(int64_t timeout)
{
    board->work_deadline = board->work_deadline ?: clock_now() + timeout;
    board->wants_watching = supervisor;
    if (supervisor && kill(supervisor, SIGCHLD) == 0)
        while (sem_wait((sem_t *)&board->is_watched) < 0)
            continue;
    return board->work_deadline;
}

void guard_end(void)
{
    board->work_deadline = board->depth = 0;
    board->suspect = (struct guard_subject){0};
}

enum guard_result guard_enter(struct guard_subject subject, int64_t deadline)
{
    for (size_t i = 0; i < board->ban_count; i++) {
        struct ban ban = board->bans[i];
        if (ban.subject.kind == subject.kind && ban.subject.id[0] == subject.id[0] &&
            ban.subject.id[1] == subject.id[1])
            return ban.result;
    }
    if (subject.kind == GUARD_PLUGIN)
        board->suspect = subject;
    if (board->depth < MAX_DEPTH)
        board->open[board->depth] =
            (struct open_guard){subject, deadline - board->excused, ++board->serial};
    board->depth++;
    return GUARD_OPEN;
}

void guard_leave(void)
{
    board->depth--;
}

void guard_allow_faults(sigset_t *blocked)
{
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigdelset(blocked, faults[i]);
}

void guard_answer_for_child(void)
{
    // Without a cause of its own, it was killed for holding the target too long.
    if (board->depth && supervisor)
        die_if_guarded(board->cause ?: GUARD_TOO_SLOW);
}

size_t guard_ban_count(enum guard_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < board->ban_count; i++)
        count += board->bans[i].subject.kind == kind;
    return count;
}

const char *guard_result_text(enum guard_result result)
{
    return result == GUARD_TRUNCATED  ? "failed because it was truncated meanwhile"
           : result == GUARD_TOO_SLOW ? "took too long; raise --timeout"
           : result == GUARD_TOO_BIG  ? "took too much memory"
                                      : "failed because it is malformed";
}

void guard_excuse(int64_t duration)
{
    board->excused += duration;
}

int64_t guard_excused(void)
{
    return board->excused;
}
