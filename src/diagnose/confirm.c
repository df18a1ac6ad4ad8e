#include "diagnose/confirm.h"

#include "base/clock.h"
#include "diagnose/holders/holders.h"
#include "diagnose/parties.h"
#include "diagnose/witness.h"
#include "target/freezer.h"

#include <fcntl.h>

/* A proof needs next to no time. What may be a passing state has to last to be worth a word. */
#define PROOF_TIME (10 * MILLISECOND)
#define PATIENT_LOOKS 10
#define TIME_BETWEEN_LOOKS (25 * MILLISECOND)
/* A signal makes a thread run without ending its wait. */
#define ATTEMPTS 3

enum verdict { VERDICT_OPEN, VERDICT_HOLDS, VERDICT_MOVED };

struct trial {
    struct finding *finding;
    enum verdict verdict;
    bool needs_patience;
    VECTOR(struct witness) waiters;
    struct witness holder; /* the suspended one; its tid is 0 if there is none */
};

struct court {
    struct report *report;
    int proc;
    int64_t deadline;
    VECTOR(struct trial) trials;
};

static bool is_proof(const struct finding *finding)
{
    return finding->certain && !same_string(finding->kind, "suspended_holder");
}

/*
 * A mutex that serves as a semaphore is waited for by the thread that locked it last, or has
 * outlived that thread. It takes some other thread to unlock it.
 */
static bool may_be_handover(const struct waiters *waiters, const struct trial *trial)
{
    const struct finding *finding = trial->finding;
    if (!trial->waiters.count ||
        (same_string(finding->kind, "deadlock") && finding->task_count > 1))
        return false;
    const struct waiter *waiter = trial->waiters.items->waiter;
    return waiter->unchecked_unlock &&
           (waiter->need_count || hash_map_find(&waiters->going_on, (uint64_t)finding->tasks->pid));
}

static struct trial open_trial(const struct report *report, const struct waiters *waiters,
                               const struct hash_map *by_tid, struct finding *finding)
{
    struct trial trial = {.finding = finding};
    size_t count = finding->task_count - finding_lists_holder(report, finding);
    for (size_t i = 0; i < count; i++) {
        const struct waiter *waiter = hash_map_pointer(by_tid, (uint64_t)finding->tasks[i].tid);
        if (waiter)
            vector_push(&trial.waiters, (struct witness){finding->tasks[i].tid, waiter});
    }
    struct party party;
    if (count < finding->task_count && party_find(report, &finding->tasks[count], &party)) {
        trial.holder.tid = party.thread->tid;
        const uint64_t *sp = hash_map_find(&waiters->in_handler, (uint64_t)party.thread->tid);
        if (sp && !thread_is_halted(party.thread->state))
            trial.holder.handler_sp = *sp;
    } else if (same_string(finding->kind, "suspended_holder") && trial.waiters.count) {
        trial.holder.tid = trial.waiters.items->waiter->wait->holders->tid;
    }
    trial.needs_patience = !is_proof(finding) || may_be_handover(waiters, &trial);
    return trial;
}

static bool still_stands(const struct trial *trial)
{
    size_t still = 0, count = trial->waiters.count;
    VECTOR_EACH (witness, &trial->waiters)
        still += !witness->moved;
    if (same_string(trial->finding->kind, "deadlock"))
        return still == count;
    // A handler may spin or poll. A release would have woken one of the waiters.
    if (trial->holder.moved)
        return trial->holder.handler_sp && count && still == count;
    return still || !count;
}

static bool same_holders(const struct report_wait *left, const struct report_wait *right)
{
    if (left->holder_count != right->holder_count || (left->certain && !right->certain))
        return false;
    for (size_t i = 0; i < left->holder_count; i++) {
        if (left->holders[i].pid != right->holders[i].pid ||
            left->holders[i].tid != right->holders[i].tid ||
            left->holders[i].exited != right->holders[i].exited)
            return false;
    }
    return true;
}

static void search_holders_again(struct court *court)
{
    AUTO_VECTOR struct waiters copies = {0};
    AUTO_VECTOR VECTOR(struct witness *) witnesses = {0};
    VECTOR_EACH (trial, &court->trials) {
        VECTOR_EACH (witness, &trial->waiters) {
            if (trial->verdict != VERDICT_OPEN || witness->moved || !witness->waiter->need_count)
                continue;
            struct waiter copy = *witness->waiter;
            copy.wait = arena_alloc(&court->report->arena, sizeof(*copy.wait));
            vector_push(&copies.list, copy);
            vector_push(&witnesses, witness);
        }
    }
    find_holders(court->report, &copies, court->deadline);
    for (size_t i = 0; i < witnesses.count; i++) {
        struct witness *witness = witnesses.items[i];
        witness->moved = !same_holders(witness->waiter->wait, copies.list.items[i].wait);
    }
}

static void begin_trial(struct court *court, struct trial *trial)
{
    // First what is cheap, since most findings in a busy program fail here.
    VECTOR_EACH (witness, &trial->waiters) {
        witness->moved = !witness_evidence_holds(court->proc, witness) ||
                         !witness_settle(court->proc, witness, court->deadline);
        if (witness->moved && same_string(trial->finding->kind, "deadlock")) {
            trial->verdict = VERDICT_MOVED;
            return;
        }
    }
    if (trial->holder.tid)
        trial->holder.moved = !witness_settle(court->proc, &trial->holder, court->deadline);

    const struct report_wait *checked = NULL;
    bool threads_known = true;
    VECTOR_EACH (witness, &trial->waiters) {
        const struct report_wait *wait = witness->waiter->wait;
        if (!witness->moved && (!checked || !same_holders(checked, wait))) {
            checked = wait;
            threads_known = witness_knows_all_threads(court->proc, court->report, witness);
        }
        witness->moved =
            witness->moved || !threads_known || !witness_evidence_holds(court->proc, witness);
    }
    trial->verdict = still_stands(trial) ? VERDICT_OPEN : VERDICT_MOVED;
}

/* A lock's owner is proof by itself. Any other call may have been about to return. */
static bool any_was_halted(int proc, const struct trial *trial)
{
    VECTOR_EACH (witness, &trial->waiters)
        if (!witness->waiter->evidence.size && witness_is_halted(proc, witness))
            return true;
    return false;
}

static enum verdict judge(int proc, struct trial *trial, int earlier_looks)
{
    struct witness *holder = &trial->holder;
    VECTOR_EACH (witness, &trial->waiters)
        witness->moved = witness->moved || witness_has_run(proc, witness);
    if (holder->tid && !holder->moved)
        holder->moved = witness_has_run(proc, holder);
    if (!still_stands(trial) || (holder->moved && !witness_may_be_in_handler(proc, holder)))
        return VERDICT_MOVED;
    if (trial->needs_patience && earlier_looks < PATIENT_LOOKS)
        return VERDICT_OPEN;
    if (any_was_halted(proc, trial) || (holder->tid && is_frozen(proc, holder->tid)))
        return VERDICT_MOVED;
    return !holder->moved || witness_had_its_chance(proc, holder) ? VERDICT_HOLDS : VERDICT_MOVED;
}

/* Returns whether any trial is still open. */
static bool look(struct court *court, int earlier_looks)
{
    bool any_open = false;
    VECTOR_EACH (trial, &court->trials) {
        if (trial->verdict == VERDICT_OPEN)
            trial->verdict = judge(court->proc, trial, earlier_looks);
        any_open |= trial->verdict == VERDICT_OPEN;
    }
    return any_open;
}

/* Returns whether another attempt is worth making. */
static bool attempt(struct court *court, bool is_first)
{
    bool any_open = false;
    VECTOR_EACH (trial, &court->trials) {
        if (is_first || (trial->verdict == VERDICT_MOVED && is_proof(trial->finding)))
            begin_trial(court, trial);
        // Fibers were all read in one stop.
        if (!trial->waiters.count && !trial->holder.tid)
            trial->verdict = VERDICT_HOLDS;
        any_open |= trial->verdict == VERDICT_OPEN;
    }
    if (!any_open)
        return false;
    search_holders_again(court);
    // Looks are counted, not timed: on a loaded machine a few late ones could agree by chance.
    for (int looks = 0; any_open && !deadline_passed(court->deadline); looks++) {
        clock_sleep(looks ? TIME_BETWEEN_LOOKS : PROOF_TIME);
        any_open = look(court, looks);
    }
    return !any_open;
}

void confirm_findings(struct report *report, const struct waiters *waiters,
                      struct findings *findings, int64_t deadline)
{
    if (!findings->list.count)
        return;
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct court court = {report, proc, deadline};
    struct hash_map by_tid = {0};
    VECTOR_EACH (waiter, &waiters->list) {
        pid_t tid = report->processes.items[waiter->process].threads.items[waiter->thread].tid;
        hash_map_put(&by_tid, (uint64_t)tid, (uintptr_t)waiter);
    }
    VECTOR_EACH (finding, &findings->list)
        vector_push(&court.trials, open_trial(report, waiters, &by_tid, finding));
    hash_map_free(&by_tid);

    for (int i = 0; i < ATTEMPTS && attempt(&court, i == 0);)
        i++;

    findings->list.count = 0;
    VECTOR_EACH (trial, &court.trials) {
        trial->finding->certain &= trial->verdict == VERDICT_HOLDS && !trial->holder.moved;
        if (trial->verdict != VERDICT_MOVED)
            findings->list.items[findings->list.count++] = *trial->finding;
        vector_free(&trial->waiters);
    }
    vector_free(&court.trials);
}
