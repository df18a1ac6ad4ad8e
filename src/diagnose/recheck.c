#include "diagnose/recheck.h"

#include "base/clock.h"
#include "diagnose/holders/holders.h"
#include "diagnose/thread_watch.h"
#include "report/finding_types.h"
#include "report/task_view.h"
#include "target/freezer.h"
#include "target/proc_root.h"

/* A proof needs next to no time. What may be a passing state has to last to be worth a word. */
#define PROOF_TIME (10 * MILLISECOND)
#define PATIENT_LOOKS 10
#define TIME_BETWEEN_LOOKS (25 * MILLISECOND)
/* A pool that finishes no job for this long is not getting through its work. */
#define POOL_PATIENCE SECOND
/* A signal makes a thread run without ending its wait. */
#define ATTEMPTS 3
#define MOST_FIBERS_WATCHED 16

enum outcome { OUTCOME_OPEN, OUTCOME_HOLDS, OUTCOME_MOVED };

struct recheck {
    struct finding *finding;
    enum outcome outcome;
    int looks_needed;
    size_t members; /* of a pool: how many of `waiters` have a part of it, and want none */
    VECTOR(struct thread_watch) waiters;
    VECTOR(struct thread_watch) bystanders; /* for a standstill: all else in its process */
    struct thread_watch holder;             /* the suspended one; its tid is 0 if there is none */
};

struct rechecks {
    struct report *report;
    int proc;
    int64_t deadline;
    bool is_hung;
    VECTOR(struct recheck) list;
};

static bool is_proof(const struct finding *finding)
{
    return finding->certain && finding_is(finding, PROVES_HANG);
}

/* Any thread that can go on may be about to unlock a default mutex, as if it were a semaphore. */
static bool may_be_handover(const struct waiters *waiters, const struct recheck *recheck)
{
    VECTOR_EACH (watched, &recheck->waiters)
        if (wait_ends_by(watched->wait, BY_STRAY_UNLOCK) && watched->waiter &&
            (watched->waiter->need_count ||
             hash_map_find(&waiters->going_on, (uint64_t)watched->pid)))
            return true;
    return false;
}

/* A fiber, or a thread that polls, can be watched only through its lock. */
static void watch_task(const struct report *report, const struct hash_map *by_tid,
                       const struct task_ref *task, struct recheck *recheck, int64_t *asleep)
{
    const struct waiter *waiter =
        task->fiber ? NULL : hash_map_pointer(by_tid, (uint64_t)task->tid);
    struct task_view view;
    *asleep = 0;
    if (waiter) {
        const struct report_thread *thread =
            &report->processes.items[waiter->process].threads.items[waiter->thread];
        *asleep = thread->has_asleep ? thread->asleep : 0;
        vector_push(&recheck->waiters,
                    (struct thread_watch){task->tid, task->pid, waiter->wait,
                                          wait_has(waiter->wait, WAIT_POLLS) ? NULL : waiter});
    } else if (task->fiber && recheck->waiters.count < MOST_FIBERS_WATCHED &&
               task_view_find(report, task, &view) && view.wait) {
        *asleep = view.fiber->waited;
        if (view.wait->evidence.size)
            vector_push(&recheck->waiters,
                        (struct thread_watch){view.process->threads.count
                                                  ? vector_last(&view.process->threads)->tid
                                                  : task->pid,
                                              task->pid, view.wait});
    }
}

static void watch_bystanders(const struct report *report, const struct waiters *waiters,
                             struct recheck *recheck)
{
    VECTOR_EACH (waiter, &waiters->list) {
        const struct report_process *process = &report->processes.items[waiter->process];
        if (waiter->process == recheck->finding->tasks->process)
            vector_push(&recheck->bystanders,
                        (struct thread_watch){process->threads.items[waiter->thread].tid,
                                              process->pid, waiter->wait, waiter});
    }
}

static struct recheck open_pool_recheck(const struct report *report, const struct hash_map *by_tid,
                                        struct finding *finding)
{
    struct recheck recheck = {.finding = finding};
    int64_t asleep, shortest = INT64_MAX, longest = 0;
    for (size_t i = 0; i < finding->task_count; i++) {
        // A client may wake now and then, only to ask the same silent connection again.
        const struct waiter *waiter = hash_map_pointer(by_tid, (uint64_t)finding->tasks[i].tid);
        if (waiter && wait_is_timed(waiter->wait) && waiter->wait->silent >= POOL_PATIENCE)
            asleep = waiter->wait->silent;
        else
            watch_task(report, by_tid, &finding->tasks[i], &recheck, &asleep);
        shortest = MIN(shortest, asleep);
    }
    recheck.members = recheck.waiters.count;
    bool has_queue = finding->pool->unit == POOL_OF_CONNECTIONS;
    for (size_t i = 0; has_queue && i < finding->blocked_count; i++) {
        watch_task(report, by_tid, &finding->blocked[i], &recheck, &asleep);
        longest = MAX(longest, asleep);
    }
    int64_t lasted = has_queue ? MIN(shortest, longest) : shortest;
    finding->duration = finding->certain ? lasted : 0;
    if (!finding->certain)
        recheck.looks_needed = (int)(MAX(POOL_PATIENCE - lasted, 0) / TIME_BETWEEN_LOOKS);
    return recheck;
}

static struct recheck open_recheck(const struct report *report, const struct waiters *waiters,
                                   const struct hash_map *by_tid, struct finding *finding)
{
    if (finding->pool)
        return open_pool_recheck(report, by_tid, finding);
    struct recheck recheck = {.finding = finding};
    if (finding_is(finding, IS_CONDITION))
        return recheck;
    bool is_pileup = finding_is(finding, WAITERS_ARE_BLOCKED), any_polls = false;
    struct task_refs refs = finding_waiters(report, finding);
    size_t count = refs.count;
    for (size_t i = 0; i < count; i++) {
        int64_t asleep;
        watch_task(report, by_tid, &refs.items[i], &recheck, &asleep);
        // An unlock would have woken the first in the queue.
        finding->duration = !i          ? asleep
                            : is_pileup ? MAX(finding->duration, asleep)
                                        : MIN(finding->duration, asleep);
    }
    VECTOR_EACH (watched, &recheck.waiters)
        any_polls |= !watched->waiter;
    struct task_view view;
    if (!is_pileup && count < finding->task_count &&
        task_view_find(report, &finding->tasks[count], &view)) {
        recheck.holder.tid = view.thread->tid;
        const uint64_t *sp = hash_map_find(&waiters->in_handler, (uint64_t)view.thread->tid);
        if (sp && !thread_is_halted(view.thread->state))
            recheck.holder.handler_sp = *sp;
    } else if (finding_is(finding, ENDS_IN_HOLDER) && recheck.waiters.count) {
        recheck.holder.tid = recheck.waiters.items->wait->holders->tid;
    }
    // Time that the waiters have already slept counts.
    if ((!is_proof(finding) || any_polls || may_be_handover(waiters, &recheck)) &&
        (recheck.holder.tid || finding->duration < PATIENT_LOOKS * TIME_BETWEEN_LOOKS))
        recheck.looks_needed = PATIENT_LOOKS;
    return recheck;
}

static bool still_stands(const struct recheck *recheck)
{
    size_t still = 0, count = recheck->waiters.count;
    VECTOR_EACH (watched, &recheck->waiters)
        still += !watched->moved;
    VECTOR_EACH (watched, &recheck->bystanders)
        if (watched->moved)
            return false;
    if (finding_is(recheck->finding, IS_SEQUENCE) ||
        recheck->finding->kind == FINDING_ABANDONED_WAIT)
        return still == count;
    // Some of those who wait for a connection may give up meanwhile.
    for (size_t i = 0; i < recheck->members; i++)
        if (recheck->waiters.items[i].moved)
            return false;
    if (recheck->finding->pool)
        return 2 * (count - still) <= count - recheck->members;
    // Where the holder was inferred, only the whole queue's sleep shows that it has not changed.
    if (finding_is(recheck->finding, WAITERS_ARE_BLOCKED)) {
        const struct wait *wait = count ? recheck->waiters.items->wait : NULL;
        bool is_inferred = wait && !wait->evidence.size && !wait->holders->any_thread;
        return still >= (is_inferred ? count : MIN(count, 2));
    }
    // A handler may spin or poll. A release would have woken one of the waiters.
    if (recheck->holder.moved)
        return recheck->holder.handler_sp && count && still == count;
    return still || !count;
}

static bool same_holders(const struct wait *left, const struct wait *right)
{
    if (left->holder_count != right->holder_count ||
        (wait_is_certain(left) && !wait_is_certain(right)))
        return false;
    for (size_t i = 0; i < left->holder_count; i++) {
        if (left->holders[i].pid != right->holders[i].pid ||
            left->holders[i].tid != right->holders[i].tid ||
            left->holders[i].exited != right->holders[i].exited)
            return false;
    }
    return true;
}

static void search_holders_again(struct rechecks *all)
{
    AUTO_OWNER(struct waiters, list) copies = {0};
    AUTO_VECTOR(struct thread_watch *) watched_threads = {0};
    VECTOR_EACH (recheck, &all->list) {
        VECTOR_EACH (watched, &recheck->waiters) {
            if (recheck->outcome != OUTCOME_OPEN || watched->moved || !watched->waiter ||
                !watched->waiter->need_count)
                continue;
            struct waiter copy = *watched->waiter;
            copy.wait = arena_alloc(&all->report->arena, sizeof(*copy.wait));
            copy.wait->ended_by = watched->wait->ended_by;
            vector_push(&copies.list, copy);
            vector_push(&watched_threads, watched);
        }
    }
    find_holders(all->report, &copies, all->deadline);
    for (size_t i = 0; i < watched_threads.count; i++) {
        struct thread_watch *watched = watched_threads.items[i];
        watched->moved = !same_holders(watched->wait, copies.list.items[i].wait);
    }
}

static void begin_recheck(struct rechecks *all, struct recheck *recheck)
{
    // First what is cheap, since most findings in a busy program fail here.
    VECTOR_EACH (watched, &recheck->waiters) {
        watched->moved = !thread_watch_evidence_holds(all->proc, watched) ||
                         !thread_watch_settle(all->proc, watched, all->deadline);
        if (watched->moved && finding_is(recheck->finding, IS_SEQUENCE)) {
            recheck->outcome = OUTCOME_MOVED;
            return;
        }
    }
    bool has_new_thread =
        recheck->bystanders.count &&
        thread_watch_sees_new_thread(
            all->proc, &all->report->processes.items[recheck->finding->tasks->process], 0);
    VECTOR_EACH (watched, &recheck->bystanders)
        watched->moved = has_new_thread || !thread_watch_settle(all->proc, watched, all->deadline);
    if (recheck->holder.tid)
        recheck->holder.moved = !thread_watch_settle(all->proc, &recheck->holder, all->deadline);

    const struct wait *checked = NULL;
    bool threads_known = true;
    VECTOR_EACH (watched, &recheck->waiters) {
        const struct wait *wait = watched->wait;
        if (!watched->moved && (!checked || !same_holders(checked, wait))) {
            checked = wait;
            threads_known = thread_watch_knows_all_threads(all->proc, all->report, watched);
        }
        watched->moved =
            watched->moved || !threads_known || !thread_watch_evidence_holds(all->proc, watched);
    }
    recheck->outcome = still_stands(recheck) ? OUTCOME_OPEN : OUTCOME_MOVED;
}

/* A lock's owner is proof by itself. Any other call may have been about to return. */
static bool any_was_halted(int proc, const struct recheck *recheck)
{
    VECTOR_EACH (watched, &recheck->waiters)
        if (!watched->wait->evidence.size && thread_watch_is_halted(proc, watched))
            return true;
    return false;
}

static enum outcome outcome_now(int proc, struct recheck *recheck, int earlier_looks)
{
    struct thread_watch *holder = &recheck->holder;
    VECTOR_EACH (watched, &recheck->waiters)
        watched->moved = watched->moved || thread_watch_has_run(proc, watched);
    VECTOR_EACH (watched, &recheck->bystanders)
        watched->moved = watched->moved || thread_watch_has_run(proc, watched);
    if (holder->tid && !holder->moved)
        holder->moved = thread_watch_has_run(proc, holder);
    if (!still_stands(recheck) || (holder->moved && !thread_watch_may_be_in_handler(proc, holder)))
        return OUTCOME_MOVED;
    if (earlier_looks < recheck->looks_needed)
        return OUTCOME_OPEN;
    if (any_was_halted(proc, recheck) || (holder->tid && is_frozen(proc, holder->tid)))
        return OUTCOME_MOVED;
    return !holder->moved || thread_watch_had_its_chance(proc, holder) ? OUTCOME_HOLDS
                                                                       : OUTCOME_MOVED;
}

/* Returns whether any recheck is still open. */
static bool look(struct rechecks *all, int earlier_looks)
{
    bool any_open = false;
    VECTOR_EACH (recheck, &all->list) {
        if (recheck->outcome == OUTCOME_OPEN)
            recheck->outcome = outcome_now(all->proc, recheck, earlier_looks);
        any_open |= recheck->outcome == OUTCOME_OPEN;
    }
    return any_open;
}

/* Returns whether another attempt is worth making. */
static bool attempt(struct rechecks *all, bool is_first)
{
    bool any_open = false;
    VECTOR_EACH (recheck, &all->list) {
        if (all->is_hung && finding_is(recheck->finding, ENDS_IN_CAUSE))
            recheck->outcome = OUTCOME_HOLDS;
        else if (is_first || (recheck->outcome == OUTCOME_MOVED && is_proof(recheck->finding)))
            begin_recheck(all, recheck);
        // Fibers were read in one stop, or their runtime has made sure that they stayed.
        if (!recheck->waiters.count && !recheck->holder.tid)
            recheck->outcome = OUTCOME_HOLDS;
        any_open |= recheck->outcome == OUTCOME_OPEN;
    }
    if (!any_open)
        return false;
    search_holders_again(all);
    // Looks are counted, not timed: on a loaded machine a few late ones could agree by chance.
    for (int looks = 0; any_open && !deadline_passed(all->deadline); looks++) {
        clock_sleep(looks ? TIME_BETWEEN_LOOKS : PROOF_TIME);
        any_open = look(all, looks);
    }
    return !any_open;
}

void recheck_findings(struct report *report, const struct waiters *waiters,
                      struct findings *findings, bool is_hung, int64_t deadline)
{
    if (!findings->list.count)
        return;
    AUTO_CLOSE int proc = proc_root_open();
    struct rechecks all = {report, proc, deadline, is_hung};
    struct hash_map by_tid = {0};
    VECTOR_EACH (waiter, &waiters->list) {
        pid_t tid = report->processes.items[waiter->process].threads.items[waiter->thread].tid;
        hash_map_put(&by_tid, (uint64_t)tid, (uintptr_t)waiter);
    }
    // One finding of each process watches its standstill for all.
    AUTO_FREE(size_t) watcher = xcalloc(report->processes.count, sizeof(*watcher));
    VECTOR_EACH (finding, &findings->list) {
        vector_push(&all.list, open_recheck(report, waiters, &by_tid, finding));
        if (finding->rests_on_standstill && !watcher[finding->tasks->process]) {
            watcher[finding->tasks->process] = all.list.count;
            watch_bystanders(report, waiters, vector_last(&all.list));
        }
    }
    hash_map_free(&by_tid);

    for (int i = 0; i < ATTEMPTS && attempt(&all, i == 0);)
        i++;

    findings->list.count = 0;
    VECTOR_EACH (recheck, &all.list) {
        recheck->finding->certain &= recheck->outcome == OUTCOME_HOLDS && !recheck->holder.moved;
        if (recheck->finding->rests_on_standstill)
            recheck->finding->certain &=
                all.list.items[watcher[recheck->finding->tasks->process] - 1].outcome ==
                OUTCOME_HOLDS;
        // A queue that has not been seen to last says nothing.
        bool describes = finding_is(recheck->finding, DESCRIBES);
        if (describes ? recheck->outcome == OUTCOME_HOLDS : recheck->outcome != OUTCOME_MOVED)
            findings->list.items[findings->list.count++] = *recheck->finding;
        vector_free(&recheck->waiters);
        vector_free(&recheck->bystanders);
    }
    vector_free(&all.list);
}
